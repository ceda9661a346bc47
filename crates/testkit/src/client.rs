//! A connection that panics on anything unexpected, so that tests read as transcripts.

use redis::{Cmd, FromRedisValue, Value};
use std::collections::HashMap;

/// Builds a command from arguments of mixed types: `cmd!("PBF.ADD", "f", 7)`.
#[macro_export]
macro_rules! cmd {
    ($($arg:expr),+ $(,)?) => {{
        let mut cmd = redis::Cmd::new();
        $(cmd.arg(&$arg);)+
        cmd
    }};
}

/// Splits a line at white space.
pub fn words(line: &str) -> Cmd {
    cmd!(line.split_whitespace().collect::<Vec<_>>())
}

pub struct Client(pub redis::Connection);

impl Client {
    /// Sends any command. An error reply comes back as a value.
    #[track_caller]
    pub fn send(&mut self, cmd: &Cmd) -> Reply {
        use redis::ConnectionLike;
        Reply(self.0.req_command(cmd).expect("the server answers"))
    }

    /// Sends a line of words and gives the reply as one line of text; see [`Reply::text`].
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.send(&words(line)).text()
    }

    /// Sends a line of words that must succeed, and converts the reply.
    #[track_caller]
    pub fn get<T: FromRedisValue>(&mut self, line: &str) -> T {
        match words(line).query(&mut self.0) {
            Ok(value) => value,
            Err(error) => panic!("{line}: {error}"),
        }
    }

    /// Sends a line of words that must answer `OK`.
    #[track_caller]
    pub fn ok(&mut self, line: &str) {
        assert_eq!(self.run(line), "OK", "{line}");
    }

    /// A reply that is a map, in either protocol, with its values as text.
    #[track_caller]
    pub fn map(&mut self, line: &str) -> HashMap<String, String> {
        let fields: HashMap<String, Value> = self.get(line);
        fields.into_iter().map(|(name, value)| (name, Reply(value).text())).collect()
    }

    /// One field of `INFO section`.
    #[track_caller]
    pub fn info<T: FromRedisValue>(&mut self, section: &str, field: &str) -> T {
        let info: redis::InfoDict = self.get(&format!("INFO {section}"));
        info.get(field).unwrap_or_else(|| panic!("INFO {section} has no {field}"))
    }
}

#[derive(Debug, PartialEq)]
pub struct Reply(pub Value);

impl Reply {
    /// Elements joined by spaces, `nil` for null, and errors as the server wrote them:
    /// `1 0 1`, `BLOCKED nil`, `ERR not found`.
    pub fn text(&self) -> String {
        render(&self.0)
    }
}

fn render(value: &Value) -> String {
    match value {
        Value::Nil => "nil".into(),
        Value::Okay => "OK".into(),
        Value::Int(n) => n.to_string(),
        Value::Double(x) => x.to_string(),
        Value::Boolean(yes) => yes.to_string(),
        Value::SimpleString(text) | Value::VerbatimString { text, .. } => text.clone(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::Array(items) | Value::Set(items) => join(items),
        Value::Map(pairs) => join(pairs.iter().flat_map(|(name, value)| [name, value])),
        Value::ServerError(error) => format!("{} {}", error.code(), error.details().unwrap_or("")),
        other => format!("{other:?}"),
    }
}

fn join<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(render).collect::<Vec<_>>().join(" ")
}
