//! A translation task that needs no data: numbers in words, from English to French.

use std::collections::HashSet;

use forge::Generator;

use super::Pair;

/// There are a million numbers, and drawing most of them without repeats would be slow.
pub const MOST_PAIRS: usize = 200_000;

/// `count` different numbers below a million, of every length, in both languages.
pub fn pairs(count: usize) -> Vec<Pair> {
    assert!(count <= MOST_PAIRS);
    let (generator, mut seen, mut pairs) = (Generator::new(0), HashSet::new(), Vec::new());
    while pairs.len() < count {
        // Extra zeros, because round numbers have the odd spellings.
        let digits = generator.randint(-2, 10, &[6]).clamp_min(0).to_vec::<i64>();
        let length = generator.randint(1, 7, &[]).item::<i64>() as usize;
        let number = digits[..length].iter().fold(0, |number, &digit| 10 * number + digit as usize);
        if seen.insert(number) {
            pairs.push((english(number), french(number, true)));
        }
    }
    pairs
}

fn word(list: &str, index: usize) -> String {
    list.split_whitespace().nth(index).expect("the list is long enough").into()
}

/// `head`, and then `rest` in words unless it is 0.
fn followed(head: String, joint: &str, rest: usize, spell: impl Fn(usize) -> String) -> String {
    if rest == 0 { head } else { head + joint + &spell(rest) }
}

fn english(n: usize) -> String {
    const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve \
                         thirteen fourteen fifteen sixteen seventeen eighteen nineteen";
    const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
    match n {
        0..20 => word(SMALL, n),
        20..100 => followed(word(TENS, n / 10 - 2), "-", n % 10, english),
        100..1000 => followed(english(n / 100) + " hundred", " ", n % 100, english),
        _ => followed(english(n / 1000) + " thousand", " ", n % 1000, english),
    }
}

/// The traditional spelling. Twenties and hundreds take an s only if they come `last`.
fn french(n: usize, last: bool) -> String {
    const SMALL: &str = "zéro un deux trois quatre cinq six sept huit neuf dix onze douze treize \
                         quatorze quinze seize";
    const TENS: &str = "dix vingt trente quarante cinquante soixante";
    let rest = |n| french(n, last);
    let plural = |head: String, left: usize| if last && left == 0 { head + "s" } else { head };
    match n {
        0..17 => word(SMALL, n),
        17..80 => {
            let tens = (n / 10).min(6);
            let joint = if n % 10 == 1 { " et " } else { "-" };
            followed(word(TENS, tens - 1), joint, n - 10 * tens, rest)
        }
        80..100 => followed(plural("quatre-vingt".into(), n - 80), "-", n - 80, rest),
        100..200 => followed("cent".into(), " ", n % 100, rest),
        200..1000 => followed(plural(rest(n / 100) + " cent", n % 100), " ", n % 100, rest),
        1000..2000 => followed("mille".into(), " ", n % 1000, rest),
        _ => followed(french(n / 1000, false) + " mille", " ", n % 1000, rest),
    }
}
