//! From a row to the bytes that are cached, and back.

use crate::error::CodecError;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Codec<T>: Send + Sync {
    fn encode(&self, row: T) -> Result<Vec<u8>, CodecError>;
    fn decode(&self, bytes: Vec<u8>) -> Result<T, CodecError>;
}

pub struct Json;

/// A `String` as its UTF-8.
pub struct Text;

/// A `Vec<u8>` as it is.
pub struct Bytes;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn encode(&self, row: T) -> Result<Vec<u8>, CodecError> {
        Ok(serde_json::to_vec(&row)?)
    }

    fn decode(&self, bytes: Vec<u8>) -> Result<T, CodecError> {
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl Codec<String> for Text {
    fn encode(&self, row: String) -> Result<Vec<u8>, CodecError> {
        Ok(row.into())
    }

    fn decode(&self, bytes: Vec<u8>) -> Result<String, CodecError> {
        Ok(String::from_utf8(bytes)?)
    }
}

impl Codec<Vec<u8>> for Bytes {
    fn encode(&self, row: Vec<u8>) -> Result<Vec<u8>, CodecError> {
        Ok(row)
    }

    fn decode(&self, bytes: Vec<u8>) -> Result<Vec<u8>, CodecError> {
        Ok(bytes)
    }
}
