//! The names that Canvas and Moodle give to what a student uploads.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Platform {
    Canvas,
    Moodle,
}

/// What such a name says.
#[derive(Debug, PartialEq)]
pub struct Label<'a> {
    pub platform: Platform,
    pub student: String,
    pub id: &'a str,
    pub is_late: bool,
    /// Canvas numbers its files in the order in which they arrive.
    pub file_number: u64,
}

impl<'a> Label<'a> {
    /// Reads Moodle's `Ada Byron_17_assignsubmission_file…`, or Canvas's
    /// `byronada_LATE_17_4021_forge.zip` and `byronada_17_text.html`.
    pub fn read(name: &'a str) -> Option<Self> {
        let is_number = |text: &str| text.parse::<u64>().is_ok();
        if let Some((owner, _)) = name.split_once("_assignsubmission_") {
            let (student, id) = owner.rsplit_once('_').filter(|(_, id)| is_number(id))?;
            let (platform, student) = (Platform::Moodle, student.to_owned());
            return Some(Self { platform, student, id, is_late: false, file_number: 0 });
        }
        let parts: Vec<&str> = name.split('_').collect();
        let at = (1..parts.len()).find(|&at| match parts[at..] {
            [id, "text.html" | "link.html"] => is_number(id),
            [id, file, _, ..] => is_number(id) && is_number(file),
            _ => false,
        })?;
        let is_late = at > 1 && parts[at - 1].eq_ignore_ascii_case("late");
        Some(Self {
            platform: Platform::Canvas,
            student: parts[..at - usize::from(is_late)].join("_"),
            id: parts[at],
            is_late,
            file_number: parts[at + 1].parse().unwrap_or(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_the_name_of_a_file_are_not_ids() {
        let read =
            |name| Label::read(name).map(|label| (label.id, label.is_late, label.file_number));
        assert_eq!(read("müllerzoë_LATE_17_4021_week_3_2_final.zip"), Some(("17", true, 4021)));
        assert_eq!(read("late_17_4021_forge.zip"), Some(("17", false, 4021)));
        assert_eq!(read("byronada_17_text.html"), Some(("17", false, 0)));
        assert_eq!(read("Ada Byron_17_assignsubmission_file_a_1_2_b.zip"), Some(("17", false, 0)));
        assert_eq!(read("ada_week_3.zip"), None);
    }
}
