//! Objects below a prefix in an S3 bucket.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::path::Path as Key;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};

use crate::support::error::{AtPath, Error, Result};
use crate::support::http;

/// S3 takes 10,000 parts, so this allows files of 78 GiB.
const PART_BYTES: u64 = 8 << 20;

/// The usual `AWS_` variables, by their names.
pub type S3Variables = std::collections::BTreeMap<String, String>;

pub struct Bucket {
    store: AmazonS3,
    name: String,
    prefix: Key,
    runtime: tokio::runtime::Runtime,
}

pub struct Object {
    /// Its key below the prefix.
    pub name: String,
    pub size: u64,
}

/// Left alone, the client would ask the cloud's metadata address for whatever is missing.
fn require_credentials(settings: &AmazonS3Builder, wants_role: bool) -> Result<()> {
    let sources: [&[Setting]; 4] = [
        &[Setting::AccessKeyId, Setting::SecretAccessKey],
        &[Setting::WebIdentityTokenFile, Setting::RoleArn],
        &[Setting::ContainerCredentialsRelativeUri],
        &[Setting::ContainerCredentialsFullUri, Setting::ContainerAuthorizationTokenFile],
    ];
    let is_set = |setting: &Setting| settings.get_config_value(setting).is_some();
    if wants_role || sources.iter().any(|source| source.iter().all(is_set)) {
        return Ok(());
    }
    Err(Error::input("there are no credentials for S3 in the environment").with_hint(
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or on EC2 AWS_EC2_METADATA_DISABLED=false for the instance's role; profiles are not read",
    ))
}

impl Bucket {
    /// `address` is `BUCKET/PREFIX`. All else comes from `variables`.
    pub fn new(address: &str, variables: &S3Variables) -> Result<Self> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let malformed = |cause: &str| Error::input(cause).within(format_args!("s3://{address}"));
        if name.is_empty()
            || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b".-_".contains(&b))
        {
            return Err(malformed("expected a bucket's name of letters, digits, dots and hyphens"));
        }
        let prefix = Key::parse(prefix).map_err(|cause| malformed(&cause.to_string()))?;
        let retries = RetryConfig {
            max_retries: 4,
            retry_timeout: Duration::from_secs(120),
            ..RetryConfig::default()
        };
        let mut settings = AmazonS3Builder::new();
        for (variable, value) in variables.iter().filter(|(name, _)| name.starts_with("AWS_")) {
            if let Ok(setting) = variable.to_ascii_lowercase().parse() {
                settings = settings.with_config(setting, value);
            }
        }
        settings = settings.with_bucket_name(name).with_retry(retries);
        let wants_role = variables
            .get("AWS_EC2_METADATA_DISABLED")
            .is_some_and(|is| is.eq_ignore_ascii_case("false"));
        require_credentials(&settings, wants_role)?;
        let endpoint = [Setting::S3Endpoint, Setting::Endpoint]
            .iter()
            .find_map(|key| settings.get_config_value(key));
        if let Some(endpoint) = endpoint {
            let url =
                http::base_url(&endpoint).map_err(|error| error.within("AWS_ENDPOINT_URL"))?;
            settings = settings.with_allow_http(url.scheme() == "http");
        }
        if !variables.contains_key("AWS_TIMEOUT") {
            // A whole object may take long, so only silence is limited.
            settings = settings
                .with_config(Setting::Client(ClientConfigKey::Timeout), "24h")
                .with_config(Setting::Client(ClientConfigKey::ReadTimeout), "5m");
        }
        check_header_values(&settings)?;
        http::prepare_tls();
        let store = settings.build().map_err(|cause| malformed(&cause.to_string()))?;
        Ok(Self { store, name: name.into(), prefix, runtime: http::runtime()? })
    }

    pub fn place(&self, name: &str) -> String {
        format!("s3://{}/{}", self.name, self.key(name))
    }

    fn key(&self, name: &str) -> Key {
        self.prefix.parts().chain(Key::from(name).parts()).collect()
    }

    fn wait<T>(
        &self,
        name: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        self.runtime.block_on(request).map_err(|cause| {
            let chain = std::iter::successors(Some(&cause as &dyn std::error::Error), |error| {
                error.source()
            });
            let root = chain
                .last()
                .map(ToString::to_string)
                .filter(|root| !cause.to_string().contains(root));
            let root = root.map(|root| format!(" ({root})")).unwrap_or_default();
            Error::remote(format!("{cause}{root}")).within(self.place(name))
        })
    }

    /// The objects anywhere below `folder`, in order.
    pub fn objects_in(&self, folder: &str) -> Result<Vec<Object>> {
        let listed: Vec<_> =
            self.wait(folder, self.store.list(Some(&self.key(folder))).try_collect())?;
        let mut objects = Vec::new();
        for object in listed {
            if let Some(parts) = object.location.prefix_match(&self.prefix) {
                objects.push(Object { name: Key::from_iter(parts).to_string(), size: object.size });
            }
        }
        objects.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(objects)
    }

    /// An object's size, or 0 if there is none.
    pub fn size(&self, name: &str) -> Result<u64> {
        self.wait(name, async {
            match self.store.head(&self.key(name)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(0),
                object => object.map(|object| object.size),
            }
        })
    }

    /// Gives `take` an object's bytes, and says whether there is one.
    pub fn read(&self, name: &str, most: u64, mut take: impl FnMut(&[u8])) -> Result<bool> {
        let get = async {
            match self.store.get(&self.key(name)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                object => object.map(Some),
            }
        };
        let Some(object) = self.wait(name, get)? else { return Ok(false) };
        if object.meta.size > most {
            return Err(Error::input(format!("larger than the limit of {} MiB", most >> 20))
                .within(self.place(name)));
        }
        let mut parts = object.into_stream();
        while let Some(part) = self.wait(name, parts.try_next())? {
            take(&part);
        }
        Ok(true)
    }

    pub fn upload(&self, path: &Path, name: &str) -> Result<()> {
        let file = std::fs::File::open(path).at(path)?;
        let key = self.key(name);
        let next_part = || {
            let mut part = Vec::new();
            (&file).take(PART_BYTES).read_to_end(&mut part).at(path).map(|_| part)
        };
        let parts = file.metadata().at(path)?.len().div_ceil(PART_BYTES);
        if parts <= 1 {
            return self.wait(name, self.store.put(&key, next_part()?.into())).map(drop);
        }
        let mut upload = self.wait(name, self.store.put_multipart(&key))?;
        let sent =
            (0..parts).try_for_each(|_| self.wait(name, upload.put_part(next_part()?.into())));
        sent.and_then(|()| self.wait(name, upload.complete()).map(drop)).inspect_err(|_| {
            // The first error is the one to report.
            let _ = self.wait(name, upload.abort());
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.wait(name, async {
            match self.store.delete(&self.key(name)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                removed => removed,
            }
        })
    }
}

/// These go into headers and addresses, where the client takes their form for granted.
fn check_header_values(settings: &AmazonS3Builder) -> Result<()> {
    for key in [Setting::AccessKeyId, Setting::Token, Setting::Region] {
        let fits = |b: u8| {
            b.is_ascii_alphanumeric()
                || b == b'-'
                || (key != Setting::Region && b.is_ascii_graphic())
        };
        if settings.get_config_value(&key).is_some_and(|value| !value.bytes().all(fits)) {
            let name = key.as_ref().to_uppercase();
            return Err(Error::input(format!(
                "{name} holds a space, a line break or another character that it cannot have"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_whole_credentials_no_client_is_built() {
        let id = AmazonS3Builder::new().with_access_key_id("id");
        assert!(require_credentials(&AmazonS3Builder::new(), false).is_err());
        assert!(require_credentials(&id, false).is_err());
        assert!(require_credentials(&id.with_secret_access_key("secret"), false).is_ok());
    }
}
