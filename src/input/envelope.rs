//! The members around the record of a RECORD message.
//!
//! Singer has them at the top of the line, beside `record`. Airbyte has them one level down, beside `record.data`.
//! An envelope is read in two steps, so that the caller can work on the record in between, in the same pass.

use super::message::{Record, StreamName, member, required, unexpected};
use super::{Protocol, airbyte, singer};
use crate::json::{self, Cursor, Kind, OBJECT};
use crate::rules::time::Moment;

/// Each member is as it was written. Of two with one key, the first that is not null counts.
#[derive(Clone, Default)]
pub struct Envelope<'a> {
    is_airbyte: bool,
    has_read_ahead: bool,
    /// Whether its `type` is RECORD, written plainly.
    is_record: Option<bool>,
    stream: Option<&'a str>,
    namespace: Option<&'a str>,
    version: Option<&'a str>,
    extracted_at: Option<&'a str>,
}

/// The object that a member stands in.
#[derive(Clone, Copy)]
enum Level {
    Singer,
    AirbyteMessage,
    AirbyteRecord,
}

impl<'a> Envelope<'a> {
    /// Reads a line up to its record, and returns the record's stream. After None from this or from [`Self::close`],
    /// only [`Protocol::read`] can tell what the line is.
    #[inline(always)]
    pub fn open(protocol: Protocol, cursor: &mut Cursor<'a>) -> Option<(StreamName<'a>, Self)> {
        let mut envelope = match protocol {
            Protocol::Singer => Self::default(),
            Protocol::Airbyte => Self { is_airbyte: true, ..Self::default() },
            Protocol::Custom(_) => return None,
        };
        envelope.read_to_record(cursor)?;
        if envelope.stream.is_none() {
            envelope.has_read_ahead = true;
            let mut ahead = *cursor;
            ahead.skip()?;
            envelope.read_to_end(&mut ahead)?;
        }
        Some((envelope.stream()?, envelope))
    }

    /// Whether [`Self::open`] had to look past the record for its stream.
    pub fn has_read_ahead(&self) -> bool {
        self.has_read_ahead
    }

    /// Reads on from the record's end. Returns the record's version, and when it was extracted.
    #[inline(always)]
    pub fn close(mut self, cursor: &mut Cursor<'a>) -> Option<(Option<i64>, Option<Moment>)> {
        let had_namespace = self.namespace.is_some();
        self.read_to_end(cursor)?;
        // A namespace that follows the record makes it another stream's than `open` said.
        let is_as_opened = self.is_record == Some(true) && self.namespace.is_some() == had_namespace;
        is_as_opened.then_some((self.version()?, self.extracted_at()))
    }

    /// Reads all of a line that is valid JSON, and whose `type` is `kind`, or says what is wrong with it.
    pub(super) fn read(is_airbyte: bool, kind: &str, line: Cursor<'a>) -> Result<Record<'a>, String> {
        let mut envelope = Self { is_airbyte, ..Self::default() };
        if is_airbyte {
            required(kind, line, "record", "an object", |body| (body.kind() == Kind::Object).then_some(()))?;
        }
        let mut cursor = line;
        let found = envelope.read_to_record(&mut cursor).and_then(|()| {
            let record = (cursor.position(), cursor.skip()?);
            envelope.read_to_end(&mut cursor).map(|()| record)
        });
        let stream = envelope.stream().ok_or_else(|| unexpected(kind, "stream", envelope.stream.map(|_| "text")))?;
        let (offset, data) = match found {
            Some(record) => record,
            None if is_airbyte => return Err(unexpected(kind, "data", None)),
            // A null is a record to reject.
            None => member(kind, line, "record").map(|null| (null.position(), null.raw()))?,
        };
        let version = envelope.version().ok_or_else(|| unexpected(kind, "version", Some(singer::INTEGER)))?;
        Ok(Record { stream, data, offset, version, extracted_at: envelope.extracted_at(), ..Record::default() })
    }

    #[inline(always)]
    fn stream(&self) -> Option<StreamName<'a>> {
        let name = self.stream?;
        match self.is_airbyte {
            true => Some(airbyte::stream_name(name, self.namespace)),
            false => name.starts_with('"').then(|| StreamName { name: json::unquote(name), namespace: None }),
        }
    }

    /// None if it has a version that is no integer.
    #[inline(always)]
    fn version(&self) -> Option<Option<i64>> {
        self.version.map_or(Some(None), |version| singer::integer(version).map(Some))
    }

    #[inline(always)]
    fn extracted_at(&self) -> Option<Moment> {
        let written = self.extracted_at?;
        if self.is_airbyte { airbyte::moment(written) } else { singer::moment(written) }
    }

    #[inline(always)]
    fn read_to_record(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        if !self.is_airbyte {
            return self.enter(Level::Singer, cursor);
        }
        self.enter(Level::AirbyteMessage, cursor)?;
        self.enter(Level::AirbyteRecord, cursor)
    }

    #[inline(always)]
    fn read_to_end(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        if !self.is_airbyte {
            return self.leave(Level::Singer, cursor);
        }
        self.leave(Level::AirbyteRecord, cursor)?;
        self.leave(Level::AirbyteMessage, cursor)
    }

    /// Reads an object's members up to the value that is the record, or holds it.
    #[inline(always)]
    fn enter(&mut self, level: Level, cursor: &mut Cursor<'a>) -> Option<()> {
        let mut has_more = cursor.enter(OBJECT)?;
        while has_more {
            if self.read_member(level, cursor.key()?, cursor)? {
                return Some(());
            }
            has_more = cursor.has_more(OBJECT)?;
        }
        None
    }

    #[inline(always)]
    fn leave(&mut self, level: Level, cursor: &mut Cursor<'a>) -> Option<()> {
        while cursor.has_more(OBJECT)? {
            if self.read_member(level, cursor.key()?, cursor)? {
                cursor.skip()?;
            }
        }
        Some(())
    }

    /// Passes a member's value, unless it leads to the record. Returns whether it does.
    #[inline(always)]
    fn read_member(&mut self, level: Level, key: &[u8], cursor: &mut Cursor<'a>) -> Option<bool> {
        use Level::{AirbyteMessage, AirbyteRecord, Singer};
        let place = match (level, key) {
            _ if cursor.eat(b"null") => return Some(false),
            (Singer | AirbyteMessage, b"record") | (AirbyteRecord, b"data") => return Some(true),
            (Singer | AirbyteMessage, b"type") => {
                let is_record = cursor.eat(b"\"RECORD\"");
                self.is_record.get_or_insert(is_record);
                return (is_record || cursor.skip().is_some()).then_some(false);
            }
            (Singer | AirbyteRecord, b"stream") => &mut self.stream,
            (AirbyteRecord, b"namespace") => &mut self.namespace,
            (Singer, b"version") => &mut self.version,
            (Singer, b"time_extracted") | (AirbyteRecord, b"emitted_at") => &mut self.extracted_at,
            _ => return self.read_other_member(level, key, cursor),
        };
        place.get_or_insert(cursor.skip()?);
        Some(false)
    }

    /// With escapes, its key may be a known one after all.
    #[inline(never)]
    fn read_other_member(&mut self, level: Level, key: &[u8], cursor: &mut Cursor<'a>) -> Option<bool> {
        if key.contains(&b'\\') {
            let key = json::unescaped(str::from_utf8(key).ok()?);
            if !key.contains('\\') {
                return self.read_member(level, key.as_bytes(), cursor);
            }
        }
        cursor.skip().map(|_| false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::Message;

    fn object(rng: &mut fastrand::Rng, members: &[&str]) -> String {
        let mut members: Vec<&str> = members.iter().copied().filter(|_| rng.u8(..4) > 0).collect();
        rng.shuffle(&mut members);
        format!("{{{}}}", members.join(", "))
    }

    /// The masks and the encoder may take either way, and must mean the same record of the same stream.
    #[test]
    fn reading_in_two_steps_agrees_with_reading_whole() {
        let shared = [r#""stream": "a""#, r#""str\u0065am": "b""#, r#""stream": null"#, r#""meta": {"data": 1}"#];
        let singer = [r#""type": "RECORD""#, r#""record": {"n": 1}"#, r#""record": 2"#, r#""version": "7""#];
        let airbyte = [r#""data": {"n": 1}"#, r#""data": null"#, r#""namespace": "x""#, r#""emitted_at": 1700000000"#];
        let mut rng = fastrand::Rng::with_seed(5);
        let mut compared = [0, 0];
        for round in 0..2000 {
            let (protocol, line) = if round % 2 == 0 {
                (Protocol::Singer, object(&mut rng, &[shared, singer].concat()))
            } else {
                let record = format!(r#""record": {}"#, object(&mut rng, &[shared, airbyte].concat()));
                (Protocol::Airbyte, object(&mut rng, &[&record, r#""type": "RECORD""#, r#""type": null"#]))
            };
            let mut cursor = Cursor::of(&line);
            let Some((stream, envelope)) = Envelope::open(protocol, &mut cursor) else { continue };
            let data = cursor.skip().unwrap();
            let Some((version, extracted_at)) = envelope.close(&mut cursor) else { continue };
            let Ok(Message::Record(whole)) = protocol.read(line.as_bytes()) else { panic!("{line}") };
            assert_eq!((stream, data, version), (whole.stream, whole.data, whole.version), "{line}");
            assert_eq!(extracted_at.map(Moment::epoch_micros), whole.extracted_at.map(Moment::epoch_micros), "{line}");
            compared[round % 2] += 1;
        }
        assert!(compared.iter().all(|count| *count > 150), "{compared:?}");
    }
}
