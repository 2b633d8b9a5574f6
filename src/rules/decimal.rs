//! Exact arithmetic on the text of a number.

use lexical_parse_float::FromLexical;

use super::limits::SAFE_INTEGER;

/// The significant digits that always survive a double.
pub const DOUBLE_DIGITS: usize = 15;
/// The significant digits that tell any two doubles apart, which is why programs print that many.
const PRINTED_DIGITS: i64 = 17;
/// The most significant digits that the exact value of a double has.
const ALL_DIGITS: usize = 767;
const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// A number as its significant digits and the place of the point among them.
#[derive(Clone, Copy)]
pub struct Decimal<'a> {
    negative: bool,
    /// The significant digits, which the written point may cut in two. Both are empty for zero.
    digits: (&'a [u8], &'a [u8]),
    /// How many digits stand before the point; negative below 0.1.
    point: i64,
}

impl<'a> Decimal<'a> {
    /// Reads a JSON number, or decimal text such as `+.5`.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = sign(text);
        let (whole, rest) = leading_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), leading_digits);
        let exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', rest @ ..] => exponent(rest)?,
            _ => return None,
        };
        let head = without_leading_zeros(whole);
        let tail = if head.is_empty() { without_leading_zeros(fraction) } else { fraction };
        let point = exponent + head.len() as i64 - (fraction.len() - tail.len()) as i64;
        let tail = without_trailing_zeros(tail);
        let head = if tail.is_empty() { without_trailing_zeros(head) } else { head };
        let zero = head.is_empty() && tail.is_empty();
        Some(Self { negative: negative && !zero, digits: (head, tail), point: if zero { 0 } else { point } })
    }

    fn len(&self) -> i64 {
        (self.digits.0.len() + self.digits.1.len()) as i64
    }

    /// The ASCII digit at a position counted from the first significant one.
    fn digit(&self, position: i64) -> u8 {
        let (head, tail) = self.digits;
        let found = usize::try_from(position).ok().and_then(|at| head.get(at).or_else(|| tail.get(at - head.len())));
        found.copied().unwrap_or(b'0')
    }

    pub fn is_whole(&self) -> bool {
        self.len() <= self.point
    }

    /// The value, if it is whole and within 64 bits.
    pub fn to_i64(self) -> Option<i64> {
        self.scaled(0)?.try_into().ok()
    }

    /// The value times 10^`places`, if that is whole and has at most 38 digits.
    pub fn scaled(&self, places: u32) -> Option<i128> {
        let length = if self.len() == 0 { 0 } else { self.point + i64::from(places) };
        if self.len() > length || length > 38 {
            return None;
        }
        let digits = self.digits.0.iter().chain(self.digits.1).map(|digit| digit - b'0');
        // Most have few enough digits for the quicker arithmetic.
        let significant = match self.len() {
            ..=18 => digits.fold(0, |size, digit| size * 10 + i64::from(digit)).into(),
            _ => digits.fold(0, |size, digit| size * 10 + i128::from(digit)),
        };
        let size = significant * POWERS_OF_TEN[(length - self.len()) as usize];
        Some(if self.negative { -size } else { size })
    }

    pub fn has_more_places_than(&self, places: u32) -> bool {
        self.len() - self.point > i64::from(places)
    }

    /// Whether the value has at most `whole` digits before the point once rounded to `places`.
    pub fn fits(&self, whole: u32, places: u32) -> bool {
        let whole = i64::from(whole);
        let kept = self.point + i64::from(places);
        let rolls_over = || self.digit(kept) >= b'5' && (0..kept).all(|at| self.digit(at) == b'9');
        self.point < whole || (self.point == whole && !rolls_over())
    }

    /// Plain digits, rounded half away from zero. The value must [`fit`](Self::fits) a column.
    pub fn rounded(&self, places: u32) -> Vec<u8> {
        let end = self.len().min(self.point + i64::from(places)).max(self.point);
        // The leading zero takes a carry, or stands before the point.
        let mut text = Vec::with_capacity(48);
        text.push(b'0');
        text.extend((0..self.point).map(|at| self.digit(at)));
        text.push(b'.');
        text.extend((self.point..end).map(|at| self.digit(at)));
        if self.digit(end) >= b'5' {
            for digit in text.iter_mut().rev().filter(|digit| **digit != b'.') {
                *digit = if *digit == b'9' { b'0' } else { *digit + 1 };
                if *digit != b'0' {
                    break;
                }
            }
        }
        text.truncate(without_trailing_zeros(&text).len());
        text.pop_if(|last| *last == b'.');
        if let [b'0', b'0'..=b'9', ..] = text[..] {
            text.remove(0);
        }
        if self.negative && text != b"0" {
            text.insert(0, b'-');
        }
        text
    }

    fn equals(&self, other: &Decimal) -> bool {
        let same_digits = || self.digits.0.iter().chain(self.digits.1).eq(other.digits.0.iter().chain(other.digits.1));
        self.negative == other.negative && self.point == other.point && same_digits()
    }
}

/// What [`Decimal::rounded`] gives for a number that needs no rounding, if the text starts with just that.
pub fn already_plain(text: &[u8]) -> Option<&[u8]> {
    let (whole, rest) = leading_digits(text.strip_prefix(b"-").unwrap_or(text));
    let plain = match rest {
        _ if matches!(whole, [] | [b'0', _, ..]) => return None,
        [] => text,
        [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => {
            let trimmed = without_trailing_zeros(text);
            trimmed.strip_suffix(b".").unwrap_or(trimmed)
        }
        _ => return None,
    };
    (plain != b"-0").then_some(plain)
}

/// How a number comes through a double.
pub enum Double {
    /// Its text can be sent as it is.
    Exact,
    /// The same, and it is the shortest text of this double.
    Shortest(f64),
    /// It must be sent as this double, which may have dropped digits.
    Nearest {
        value: f64,
        exact: bool,
    },
    Overflow,
}

#[inline(always)]
pub fn as_double(text: &[u8]) -> Double {
    if text.len() <= DOUBLE_DIGITS && !has_exponent(text) { Double::Exact } else { long_double(text) }
}

/// For the text of a finite number.
#[inline(always)]
pub fn has_exponent(text: &[u8]) -> bool {
    // Only its letters have this bit. Words that overlap cover any length, where a loop would mispredict its end.
    const LETTERS: u32 = 0x4040_4040;
    let word = |at: usize| text[at..].first_chunk().map_or(0, |word| u32::from_le_bytes(*word));
    let bits = match text.len() {
        length @ 4..=8 => word(0) | word(length - 4),
        length @ 9..=20 => [0, 4, 8, 12, 16].iter().fold(0, |bits, at| bits | word((length - 4).min(*at))),
        _ => text.iter().fold(0, |bits, byte| bits | u32::from(*byte)),
    };
    bits & LETTERS != 0
}

fn long_double(text: &[u8]) -> Double {
    let Some(value) = parse_double(text) else { return Double::Overflow };
    let mut buffer = zmij::Buffer::new();
    let shortest = buffer.format_finite(value).as_bytes();
    if shortest == text {
        return Double::Shortest(value);
    }
    let exact = Decimal::parse(text).zip(Decimal::parse(shortest)).is_some_and(|(sent, kept)| sent.equals(&kept));
    Double::Nearest { value, exact }
}

/// Whether the text is this double with 17 significant digits, or with all of them.
pub fn is_printed(text: &[u8], double: f64) -> bool {
    let Some(sent) = Decimal::parse(text) else { return false };
    let digits = match sent.len() {
        ..=PRINTED_DIGITS => PRINTED_DIGITS as usize,
        // A binary fraction ends in 5, which spares most numbers the long printing.
        length if sent.is_whole() || sent.digit(length - 1) == b'5' => ALL_DIGITS,
        _ => return false,
    };
    Decimal::parse(with_digits(double, digits).as_bytes()).is_some_and(|printed| printed.equals(&sent))
}

/// A quick test that passes every fraction that is a double printed in full, and hardly any other.
#[inline]
pub fn may_be_full_print(text: &[u8]) -> bool {
    // The last four of its places are an odd multiple of 625.
    let is_binary = |end: &[u8]| {
        let places = end.iter().fold(0, |sum, digit| 10 * sum + u32::from(digit.wrapping_sub(b'0')));
        end.iter().all(u8::is_ascii_digit) && places % 1250 == 625
    };
    text.len() > PRINTED_DIGITS as usize && is_binary(&text[text.len() - 4..]) && text.contains(&b'.')
}

/// The number of up to 15 digits whose nearest double this is, printed in full. Python's `Decimal(19.99)` does that.
pub fn meant_by_full_print(text: &[u8]) -> Option<Vec<u8>> {
    let is_long = || Decimal::parse(text).is_some_and(|sent| sent.len() > PRINTED_DIGITS);
    let double = (may_be_full_print(text) && is_long()).then(|| parse_double(text))??;
    let is_meant =
        is_printed(text, double) && parse_double(with_digits(double, DOUBLE_DIGITS).as_bytes()) == Some(double);
    is_meant.then(|| double.to_string().into_bytes())
}

/// Whether all that a number has beyond these places came from printing a double, as in `0.30000000000000004`.
pub fn has_only_noise_beyond(text: &[u8], places: u32) -> bool {
    let is_long = Decimal::parse(text).is_some_and(|sent| sent.len() >= PRINTED_DIGITS);
    let Some(double) = parse_double(text).filter(|double| is_long && is_printed(text, *double)) else { return false };
    let meant = with_digits(double, DOUBLE_DIGITS);
    Decimal::parse(meant.as_bytes()).is_some_and(|meant| {
        // With all 15 digits in use, the further ones may well be the number's own.
        let is_full_print = Decimal::parse(text).is_some_and(|sent| sent.len() > PRINTED_DIGITS);
        !meant.has_more_places_than(places) && (is_full_print || meant.len() < DOUBLE_DIGITS as i64)
    })
}

fn with_digits(double: f64, digits: usize) -> String {
    format!("{double:.*e}", digits - 1)
}

pub fn parse_double(text: &[u8]) -> Option<f64> {
    f64::from_lexical(text).ok().filter(|value| value.is_finite())
}

/// NaN or an infinity, as Python's `float` and `Decimal` spell them.
pub fn non_finite(text: &[u8]) -> Option<f64> {
    match text {
        b"NaN" | b"-NaN" | b"sNaN" | b"-sNaN" => Some(f64::NAN),
        b"Infinity" => Some(f64::INFINITY),
        b"-Infinity" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

/// Text such as `007` or `+4722` reads as a number, but would not come back from one.
pub fn is_code(text: &str) -> bool {
    matches!(text.strip_prefix('-').unwrap_or(text).as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

pub fn is_safe(integer: i64) -> bool {
    integer.unsigned_abs() <= SAFE_INTEGER
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn leading_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = sign(text);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let size = digits.iter().fold(0, |size: i64, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 40));
    Some(if negative { -size } else { size })
}

fn without_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|digit| **digit == b'0').count()..]
}

fn without_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.len() - digits.iter().rev().take_while(|digit| **digit == b'0').count()]
}

#[cfg(test)]
mod tests {
    use num_bigint::BigInt;

    use super::*;

    /// A number in some spelling, and its value as `units` / 10^[`SCALE`].
    struct Sample {
        text: String,
        units: BigInt,
    }

    const SCALE: u32 = 100;

    fn power(exponent: u32) -> BigInt {
        BigInt::from(10).pow(exponent)
    }

    /// Nines, zeros and fives are common, since carries and ties are where rounding goes wrong.
    fn samples() -> impl Iterator<Item = Sample> {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..4000).map(move |_| {
            let alphabet = rng.choice([&b"0123456789"[..], b"9", b"09", b"0", b"0459"]).unwrap();
            let most = rng.choice([3, 12, 40]).unwrap();
            let mut digits = |least| -> String {
                (0..rng.usize(least..=most)).map(|_| char::from(*rng.choice(alphabet).unwrap())).collect()
            };
            let fraction = digits(0);
            let whole = digits(usize::from(fraction.is_empty()));
            let sign = rng.choice(["", "", "-", "+"]).unwrap();
            let exponent = if rng.bool() { 0 } else { rng.i32(-20..20) };
            let mut text = format!("{sign}{whole}");
            if !fraction.is_empty() {
                text += &format!(".{fraction}");
            }
            if exponent != 0 {
                text += &format!("e{exponent}");
            }
            let shift = SCALE.checked_add_signed(exponent).unwrap() - fraction.len() as u32;
            Sample { text, units: format!("{sign}{whole}{fraction}").parse::<BigInt>().unwrap() * power(shift) }
        })
    }

    impl Sample {
        fn decimal(&self) -> Decimal<'_> {
            Decimal::parse(self.text.as_bytes()).unwrap()
        }

        /// The value times 10^`places`, if that is whole.
        fn exactly(&self, places: u32) -> Option<BigInt> {
            let unit = power(SCALE - places);
            (&self.units % &unit == BigInt::ZERO).then(|| &self.units / unit)
        }

        /// The size times 10^`places`, with halves rounded up.
        fn rounded_size(&self, places: u32) -> BigInt {
            let unit = power(SCALE - places);
            (BigInt::from(self.units.magnitude().clone()) + &unit / 2) / unit
        }

        fn rounded_text(&self, places: u32) -> String {
            let size = self.rounded_size(places);
            let sign = if self.units < BigInt::ZERO && size != BigInt::ZERO { "-" } else { "" };
            let fraction = format!("{:0>1$}", (&size % power(places)).to_string(), places as usize);
            let text = format!("{sign}{}.{}", size / power(places), fraction.trim_end_matches('0'));
            text.trim_end_matches('.').to_owned()
        }
    }

    #[test]
    fn whole_numbers_and_places_agree_with_big_integers() {
        for sample in samples() {
            let text = &sample.text;
            let decimal = sample.decimal();
            assert_eq!(decimal.is_whole(), sample.exactly(0).is_some(), "{text}");
            assert_eq!(decimal.to_i64(), sample.exactly(0).and_then(|whole| whole.try_into().ok()), "{text}");
            assert_eq!(decimal.has_more_places_than(9), sample.exactly(9).is_none(), "{text}");
            let scaled = sample.exactly(9).filter(|scaled| scaled.magnitude() < power(38).magnitude());
            assert_eq!(decimal.scaled(9).map(BigInt::from), scaled, "{text}");
        }
    }

    #[test]
    fn a_number_fits_if_it_does_once_rounded_half_away_from_zero() {
        for sample in samples() {
            for (whole, places) in [(29, 9), (38, 38), (2, 0), (1, 2), (0, 2)] {
                let case = format!("{} in ({whole}, {places})", sample.text);
                let fits = sample.rounded_size(places) < power(whole + places);
                assert_eq!(sample.decimal().fits(whole, places), fits, "{case}");
                if fits {
                    let rounded = String::from_utf8(sample.decimal().rounded(places)).unwrap();
                    assert_eq!(rounded, sample.rounded_text(places), "{case}");
                }
            }
        }
    }

    #[test]
    fn the_shortcut_for_plain_digits_changes_no_number() {
        let mut taken = 0;
        for sample in samples() {
            let Some(plain) = already_plain(sample.text.as_bytes()) else { continue };
            assert_eq!(str::from_utf8(plain).unwrap(), sample.rounded_text(SCALE - 1), "{}", sample.text);
            taken += 1;
        }
        assert!(taken > 500, "only {taken} samples were plain");
    }

    #[test]
    fn a_double_is_exact_if_its_shortest_spelling_is_the_same_number() {
        for sample in samples() {
            let nearest: f64 = sample.text.parse().unwrap();
            let survives = zmij::Buffer::new().format_finite(nearest).to_owned();
            let survives = Decimal::parse(survives.as_bytes()).unwrap().rounded(SCALE - 1);
            let is_exact = matches!(
                as_double(sample.text.as_bytes()),
                Double::Exact | Double::Shortest(_) | Double::Nearest { exact: true, .. }
            );
            assert_eq!(is_exact, survives == sample.rounded_text(SCALE - 1).as_bytes(), "{}", sample.text);
        }
        assert!(matches!(as_double(b"1e309"), Double::Overflow));
    }

    #[test]
    fn a_printed_double_is_told_from_a_number_with_digits_of_its_own() {
        let printed = |text: &str| is_printed(text.as_bytes(), text.parse().unwrap());
        let in_full = "0.1000000000000000055511151231257827021181583404541015625";
        for text in ["0.10000000000000001", "19.989999999999998", "1152921504606846976", in_full] {
            assert!(printed(text), "{text}");
        }
        for text in ["9007199254740993", "12345678901234567.89", "0.10000000000000004", "0.100000000000000005"] {
            assert!(!printed(text), "{text}");
        }
        for text in ["0.30000000000000004", "19.989999999999998", in_full] {
            assert!(has_only_noise_beyond(text.as_bytes(), 9), "{text}");
        }
        for text in ["0.000000000123", "0.33333333333333331", "1234567.1234567889", "2.000000000000000001"] {
            assert!(!has_only_noise_beyond(text.as_bytes(), 9), "{text}");
        }
    }

    #[test]
    fn an_exponent_is_found_at_any_place_in_a_number_of_any_length() {
        for length in 3..30 {
            assert!(!has_exponent(format!("-.{}", "9".repeat(length - 2)).as_bytes()));
            for (at, letter) in (1..length - 1).flat_map(|at| [(at, 'e'), (at, 'E')]) {
                let text = format!("{}{letter}{}", "1".repeat(at), "0".repeat(length - 1 - at));
                assert!(has_exponent(text.as_bytes()), "{text}");
            }
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", "-", ".", "e5", "1e", "1e+", "1.2.3", " 1", "1 ", "--1", "0x10", "1_000", "NaN"] {
            assert!(Decimal::parse(text.as_bytes()).is_none(), "{text:?}");
        }
    }
}
