//! The reply of `GUARD.STATS`.

use cacheguard_core::filter::Shard;
use cacheguard_core::protocol::fields;
use redis::{FromRedisValue, ParsingError, Value};

/// One filter's figures, in the module's order. Fields that a later module adds are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub fields: Vec<(String, Field)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Nil,
    Integer(u64),
    Double(f64),
    Text(String),
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Enforcing,
    Warming,
    Suspect,
    Missing,
}

impl State {
    pub fn name(self) -> &'static str {
        fields::STATES[self as usize]
    }
}

impl Stats {
    pub fn get(&self, name: &str) -> &Field {
        self.fields.iter().find(|(field, _)| field == name).map_or(&Field::Nil, |(_, value)| value)
    }

    pub fn integer(&self, name: &str) -> Option<u64> {
        if let Field::Integer(value) = self.get(name) { Some(*value) } else { None }
    }

    pub fn double(&self, name: &str) -> Option<f64> {
        if let Field::Double(value) = self.get(name) { Some(*value) } else { None }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        if let Field::Text(value) = self.get(name) { Some(value) } else { None }
    }

    /// A state that this release does not know counts as suspect.
    pub fn state(&self) -> State {
        let named = |state: &State| self.text(fields::STATE) == Some(state.name());
        let known = [State::Enforcing, State::Warming, State::Missing].into_iter().find(named);
        known.unwrap_or(State::Suspect)
    }

    pub fn items(&self) -> u64 {
        self.integer(fields::ITEMS).unwrap_or(0)
    }

    pub fn capacity(&self) -> u64 {
        self.integer(fields::CAPACITY).unwrap_or(0)
    }

    /// The false-positive rate that was asked for, or 0 for a missing filter.
    pub fn error_rate(&self) -> f64 {
        self.double(fields::ERROR_RATE).unwrap_or(0.0)
    }

    pub fn shard(&self) -> Option<Shard> {
        let (index, count) = self.text(fields::SHARD)?.split_once('/')?;
        Shard::new(index.parse().ok()?, count.parse().ok()?)
    }

    /// The id of the build that is under way.
    pub fn build(&self) -> Option<u64> {
        self.integer(fields::BUILD)
    }

    /// What is wrong, and what to run.
    pub fn advice(&self) -> Option<&str> {
        self.text(fields::ADVICE).filter(|advice| !advice.is_empty())
    }
}

impl FromRedisValue for Stats {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let pairs = value.into_map_iter().map_err(|_| ParsingError::from("expected a map"))?;
        let mut fields = Vec::new();
        for (name, value) in pairs {
            fields.push((String::from_redis_value(name)?, Field::of(value)?));
        }
        // A tool keeps one for each of thousands of shards.
        fields.shrink_to_fit();
        Ok(Self { fields })
    }
}

impl Field {
    fn of(value: Value) -> Result<Self, ParsingError> {
        Ok(match value {
            Value::Nil => Self::Nil,
            Value::Int(number) => Self::Integer(number as u64),
            Value::Boolean(yes) => Self::Integer(yes.into()),
            Value::Double(number) => Self::Double(number),
            // RESP2 has no doubles, and sends them as text.
            other => {
                let text = String::from_redis_value(other)?;
                text.parse().map_or(Self::Text(text), Self::Double)
            }
        })
    }
}
