//! The spellings of dates and times that taps send.

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

pub const MICROS_PER_DAY: i64 = 86_400_000_000;
const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// Years 1 to 9999, in microseconds since the epoch.
const YEARS: Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;

/// A point in time in UTC, cut to microseconds.
///
/// Every row has several, so it fits a register: the microseconds since the epoch, and below them two flags.
#[derive(Clone, Copy)]
pub struct Moment(i64);

const IS_SHIFTED: i64 = 1;
const IS_CUT: i64 = 2;
const FLAG_BITS: u32 = 2;

pub enum Parsed {
    Moment(Moment),
    /// A real point in time outside years 1 to 9999.
    OutOfRange,
    NotATime,
}

impl Moment {
    pub fn parse(text: &[u8]) -> Parsed {
        Cursor(text).moment().unwrap_or(Parsed::NotATime)
    }

    #[inline]
    pub fn from_epoch_micros(epoch_micros: i64) -> Option<Self> {
        YEARS.contains(&epoch_micros).then_some(Self(epoch_micros << FLAG_BITS))
    }

    /// Whether the text had an offset other than zero, so that its own clock reading is gone.
    #[inline]
    pub fn is_shifted(self) -> bool {
        self.0 & IS_SHIFTED != 0
    }

    /// Whether the text had digits below a microsecond, which BigQuery's times lack.
    #[inline]
    pub fn is_cut(self) -> bool {
        self.0 & IS_CUT != 0
    }

    /// Whether nothing is lost by keeping only the date.
    pub fn is_date(&self) -> bool {
        !self.is_shifted() && !self.is_cut() && self.epoch_micros() % MICROS_PER_DAY == 0
    }

    #[inline]
    pub fn epoch_micros(self) -> i64 {
        self.0 >> FLAG_BITS
    }

    pub fn utc(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::from_micros(self.epoch_micros()))
    }
}

/// jiff's own is over twice the work. Years count from March here, which puts each leap day last, and 400 are added
/// so that none is negative: <https://howardhinnant.github.io/date_algorithms.html#days_from_civil>
#[inline(always)]
fn days_since_1970(date: Date) -> i64 {
    const DAYS_BEFORE_1970: i64 = 719_468 + 146_097;
    let is_before_march = u32::from(date.month() < 3);
    let (year, month) = (date.year() as u32 + 400 - is_before_march, date.month() as u32 + 12 * is_before_march - 3);
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + date.day() as u32 - 1;
    i64::from(days) - DAYS_BEFORE_1970
}

/// A time of day, cut to microseconds.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub time: Time,
    /// Whether the text had digits below a microsecond.
    pub is_cut: bool,
    /// Whether it was in second 60, which rolls into the next minute.
    is_leap_second: bool,
}

/// A time of day with no zone.
pub fn parse_time(text: &[u8]) -> Option<Clock> {
    let mut cursor = Cursor(text);
    cursor.time().filter(|clock| cursor.0.is_empty() && !clock.is_leap_second)
}

/// Whether it is MySQL's stand-in for no date, with or without a time of zeros.
pub fn is_zero_date(text: &str) -> bool {
    text.strip_prefix("0000-00-00").is_some_and(|time| time.chars().all(|c| "0:.+-TZ ".contains(c)))
}

/// A year may have a sign, and more than four digits.
#[derive(Default)]
struct YearStart {
    is_signed: bool,
    /// Whether it is before year 0 or after 9999.
    is_far: bool,
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    fn moment(&mut self) -> Option<Parsed> {
        let start =
            if matches!(self.0, [b'0'..=b'9', _, _, _, b'-', ..]) { YearStart::default() } else { self.year_start() };
        let century = self.digits::<2>()?;
        let [year, month, day] = self.three_pairs(b'-')?;
        // The calendar repeats every 400 years, so the last four digits tell whether a far date is real.
        let date = Date::new((100 * century + year) as i16, month as i8, day as i8).ok()?;
        let has_time = self.eat(b'T') || self.eat(b' ') || self.eat(b't');
        let Clock { time, is_cut, is_leap_second } = if has_time { self.time()? } else { Clock::default() };
        let offset = self.offset()?;
        if !self.0.is_empty() || (start.is_signed && !start.is_far) {
            return None;
        }
        let minutes = 60 * i64::from(time.hour()) + i64::from(time.minute());
        let clock_seconds = 60 * minutes + i64::from(time.second()) + i64::from(is_leap_second);
        let seconds = 86_400 * days_since_1970(date) + clock_seconds - offset;
        let flags = if offset == 0 { 0 } else { IS_SHIFTED } | if is_cut { IS_CUT } else { 0 };
        Some(match Moment::from_epoch_micros(seconds * 1_000_000 + i64::from(time.subsec_nanosecond() / 1000)) {
            Some(Moment(bits)) if !start.is_far => Parsed::Moment(Moment(bits | flags)),
            _ => Parsed::OutOfRange,
        })
    }

    /// Passes what a year has before its last four digits.
    #[cold]
    fn year_start(&mut self) -> YearStart {
        let is_negative = self.eat(b'-');
        let is_signed = is_negative || self.eat(b'+');
        let digits = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (first, rest) = self.0.split_at(digits.saturating_sub(4));
        self.0 = rest;
        YearStart { is_signed, is_far: is_negative || first.iter().any(|digit| *digit != b'0') }
    }

    /// Returns the microseconds, and whether any digit below them is not zero.
    #[inline(always)]
    fn fraction(&mut self) -> Option<(i32, bool)> {
        let mut micros = self.digits::<1>()? * 100_000;
        for place in [10_000, 1_000, 100, 10, 1] {
            let Some(digit) = self.digits::<1>() else { return Some((micros, false)) };
            micros += digit * place;
        }
        let mut is_cut = false;
        while let Some(digit) = self.digits::<1>() {
            is_cut |= digit != 0;
        }
        Some((micros, is_cut))
    }

    /// Three numbers of two digits with a separator between them, which are eight bytes and so are read in one step.
    #[inline(always)]
    fn three_pairs(&mut self, separator: u8) -> Option<[i32; 3]> {
        let pattern =
            |digit: u8, between: u8| u64::from_le_bytes([digit, digit, between, digit, digit, between, digit, digit]);
        let (word, rest) = self.0.split_first_chunk()?;
        let digits = u64::from_le_bytes(*word) ^ pattern(b'0', separator);
        // A byte that is too large has its top bit set, before or after this is added.
        if (digits | digits.wrapping_add(pattern(0x7f - 9, 0x7f))) & pattern(0x80, 0x80) != 0 {
            return None;
        }
        self.0 = rest;
        let [first, _, _, second, _, _, third, _] = (10 * digits + (digits >> 8)).to_le_bytes();
        Some([first.into(), second.into(), third.into()])
    }

    #[inline(always)]
    fn time(&mut self) -> Option<Clock> {
        let ([hour, minute, second], (micros, is_cut)) = match self.three_pairs(b':') {
            Some(clock) if self.eat(b'.') || self.eat(b',') => (clock, self.fraction()?),
            Some(clock) => (clock, (0, false)),
            None => ([self.digits::<2>()?, self.after(b':')?.digits::<2>()?, 0], (0, false)),
        };
        let is_leap_second = second == 60;
        let time = Time::new(hour as i8, minute as i8, second as i8 - i8::from(is_leap_second), micros * 1000).ok()?;
        Some(Clock { time, is_cut, is_leap_second })
    }

    /// Seconds east of UTC.
    #[inline(always)]
    fn offset(&mut self) -> Option<i64> {
        self.eat(b' ');
        if self.0 == b"+00:00" || matches!(self.0, b"" | b"Z" | b"z" | b"UTC" | b"GMT") {
            self.0 = b"";
            return Some(0);
        }
        let sign = if self.eat(b'-') { -1 } else { self.after(b'+').map(|_| 1)? };
        let mut seconds = self.digits::<2>().filter(|hours| *hours < 24)? * 3600;
        for unit in [60, 1] {
            if !self.0.is_empty() {
                self.eat(b':');
                seconds += self.digits::<2>().filter(|part| *part < 60)? * unit;
            }
        }
        Some(i64::from(sign * seconds))
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        self.after(byte).is_some()
    }

    #[inline(always)]
    fn after(&mut self, byte: u8) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(&[byte])?;
        Some(self)
    }

    #[inline(always)]
    fn digits<const N: usize>(&mut self) -> Option<i32> {
        let (digits, rest) = self.0.split_first_chunk::<N>()?;
        let digits = digits.map(|digit| digit.wrapping_sub(b'0'));
        if digits.iter().any(|digit| *digit > 9) {
            return None;
        }
        self.0 = rest;
        Some(digits.iter().fold(0, |number, digit| number * 10 + i32::from(*digit)))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::Offset;

    use super::*;

    fn parsed(text: &str) -> Option<Moment> {
        match Moment::parse(text.as_bytes()) {
            Parsed::Moment(moment) => Some(moment),
            Parsed::OutOfRange | Parsed::NotATime => None,
        }
    }

    #[test]
    fn every_spelling_gives_the_instant_that_jiff_wrote() {
        let mut rng = fastrand::Rng::with_seed(2);
        let spellings = ["%Y-%m-%dT%H:%M:%S%.f%:z", "%Y-%m-%d %H:%M:%S%.f%z", "%Y-%m-%dt%H:%M:%S,%N %:z"];
        for _ in 0..3000 {
            // From the year 2 to the year 9998.
            let second = rng.i64(-62_100_000_000..253_370_000_000);
            let nanos = if rng.bool() { 0 } else { rng.i32(0..1_000_000_000) };
            let instant = Timestamp::from_second(second).unwrap() + SignedDuration::from_nanos(nanos.into());
            let offset = Offset::from_seconds(if rng.bool() { 0 } else { 60 * rng.i32(-1439..1440) }).unwrap();
            let mut parts = jiff::fmt::strtime::BrokenDownTime::from(offset.to_datetime(instant));
            parts.set_offset(Some(offset));
            let text = parts.to_string(rng.choice(spellings).unwrap()).unwrap();

            let moment = parsed(&text).expect(&text);
            let micros = second * 1_000_000 + i64::from(nanos / 1000);
            let expected = Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).unwrap());
            assert_eq!(moment.utc(), expected, "{text}");
            assert_eq!(moment.is_shifted(), offset != Offset::UTC, "{text}");
            assert_eq!(moment.is_cut(), nanos % 1000 != 0, "{text}");
            assert_eq!(Moment::from_epoch_micros(micros).unwrap().utc(), expected, "{text}");
        }
    }

    #[test]
    fn dates_and_times_of_day_are_real_where_jiff_says_so() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let year = rng.choice([1, 1900, 2000, 2023, 2024, 9999]).unwrap();
            let date = format!("{year:04}-{:02}-{:02}", rng.u8(0..14), rng.u8(0..33));
            assert_eq!(parsed(&date).map(|moment| moment.utc().date()), date.parse().ok(), "{date}");
            let time =
                format!("{:02}:{:02}:{:02}.{}", rng.u8(0..26), rng.u8(0..62), rng.u8(0..60), rng.u32(..1_000_000));
            assert_eq!(parse_time(time.as_bytes()).map(|clock| clock.time), time.parse().ok(), "{time}");
        }
    }

    #[test]
    fn any_byte_out_of_place_makes_it_no_time() {
        let whole = *b"2024-11-12T21:29:21";
        for (at, byte) in (0..whole.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let may_fit = if whole[at].is_ascii_digit() {
                byte.is_ascii_digit()
            } else {
                byte == whole[at] || b"t +-".contains(&byte)
            };
            let mut text = whole;
            text[at] = byte;
            assert!(may_fit || matches!(Moment::parse(&text), Parsed::NotATime), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn a_leap_second_rolls_into_the_next_minute() {
        assert_eq!(parsed("2016-12-31T23:59:60Z").unwrap().utc().to_string(), "2017-01-01T00:00:00");
        assert!(parse_time(b"23:59:60").is_none());
    }

    #[test]
    fn a_real_instant_beyond_the_years_1_to_9999_is_out_of_range() {
        for text in
            ["0000-12-31", "0001-01-01T00:00:00+00:01", "9999-12-31T23:59:59-00:01", "+10000-02-29", "-0001-01-01"]
        {
            assert!(matches!(Moment::parse(text.as_bytes()), Parsed::OutOfRange), "{text}");
        }
        assert!(matches!(Moment::parse(b"10001-02-29"), Parsed::NotATime));
    }
}
