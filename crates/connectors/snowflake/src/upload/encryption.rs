//! An internal stage's files are encrypted by the client, each with a key of its own that travels under the stage's.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use openssl::symm::{Cipher, encrypt};
use rowferry_core::Result;
use rowferry_net::random;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::malformed;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Material {
    query_stage_master_key: String,
    query_id: Option<String>,
    smk_id: Value,
}

/// What Snowflake needs to decrypt a file.
pub struct Envelope {
    wrapped_key: String,
    vector: String,
    description: String,
}

impl Material {
    pub fn encrypt(&self, content: Vec<u8>) -> Result<(Vec<u8>, Envelope)> {
        let master = BASE64_STANDARD.decode(&self.query_stage_master_key).unwrap_or_default();
        let (for_content, for_key) = match master.len() {
            16 => (Cipher::aes_128_cbc(), Cipher::aes_128_ecb()),
            24 => (Cipher::aes_192_cbc(), Cipher::aes_192_ecb()),
            32 => (Cipher::aes_256_cbc(), Cipher::aes_256_ecb()),
            _ => return Err(malformed("a stage's key is no AES key")),
        };
        let (key, vector) = (random::<32>()?, random::<16>()?);
        let key = &key[..master.len()];
        let master_id = self.smk_id.as_str().map_or_else(|| self.smk_id.to_string(), str::to_owned);
        let envelope = Envelope {
            wrapped_key: BASE64_STANDARD.encode(encrypt(for_key, &master, None, key).map_err(malformed)?),
            vector: BASE64_STANDARD.encode(vector),
            description: json!({ "queryId": self.query_id, "smkId": master_id, "keySize": (key.len() * 8).to_string() }).to_string(),
        };
        Ok((encrypt(for_content, key, Some(&vector), &content).map_err(malformed)?, envelope))
    }
}

impl Envelope {
    /// As the object's metadata in this cloud.
    pub fn metadata(&self, cloud: &str) -> Vec<(&'static str, String)> {
        let Self { wrapped_key, vector, description } = self;
        if cloud == "S3" {
            return vec![
                ("x-amz-key", wrapped_key.clone()),
                ("x-amz-iv", vector.clone()),
                ("x-amz-matdesc", description.clone()),
            ];
        }
        // The names of the algorithms are fixed, whatever the size of the key.
        let data = json!({
            "EncryptionMode": "FullBlob",
            "WrappedContentKey": { "KeyId": "symmKey1", "EncryptedKey": wrapped_key, "Algorithm": "AES_CBC_256" },
            "EncryptionAgent": { "Protocol": "1.0", "EncryptionAlgorithm": if cloud == "AZURE" { "AES_CBC_128" } else { "AES_CBC_256" } },
            "ContentEncryptionIV": vector,
            "KeyWrappingMetadata": { "EncryptionLibrary": "Java 5.3.0" },
        });
        vec![("encryptiondata", data.to_string()), ("matdesc", description.clone())]
    }
}
