//! A model of a cache, which gives the same count on every machine.

/// Holds a number of lines, and drops the one that has gone unused for longest.
pub struct Cache {
    line_len: usize,
    capacity: usize,
    /// Each line's operand and number, the most recently used first.
    lines: Vec<(u8, usize)>,
    /// How many values have been fetched, counting all those of each line.
    pub fetched: usize,
}

impl Cache {
    /// A cache with room for `values` values, in lines of `line_len`.
    pub fn new(values: usize, line_len: usize) -> Cache {
        Cache { line_len, capacity: values / line_len, lines: Vec::new(), fetched: 0 }
    }

    /// Uses the value at `index` of an operand, and fetches its line if that is not there.
    pub fn touch(&mut self, operand: u8, index: usize) {
        let line = (operand, index / self.line_len);
        match self.lines.iter().position(|&held| held == line) {
            Some(at) => _ = self.lines.remove(at),
            None => self.fetched += self.line_len,
        }
        self.lines.insert(0, line);
        self.lines.truncate(self.capacity);
    }
}
