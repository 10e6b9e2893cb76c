//! Asking a server which model it really has.

use reqwest::Url;
use serde_json::{Value, json};

use super::failure::Failure;
use super::{Client, Version};
use crate::ledger::proof::Hash;
use crate::store::VersionSource;
use crate::support::http;
use crate::support::input::{json, nearest};
use crate::{Error, Result};

pub struct LoadedModel {
    pub digest: Option<String>,
    pub context_length: Option<u32>,
}

impl Client {
    pub(super) async fn probe(&mut self, needs_tools: bool) -> Result<()> {
        let tags = self.get("../api/tags").await?;
        // llama.cpp has imitated this route, but with no digests.
        if let Some(models) =
            tags["models"].as_array().filter(|all| all.iter().all(|model| digest(model).is_some()))
        {
            let Some(model) = self.named_among(models) else {
                let near =
                    nearest(self.model(), models.iter().filter_map(|model| model["name"].as_str()));
                return Err(Error::remote(format!(
                    "the server has no model `{}`{near}",
                    self.model()
                ))
                .with_hint("`ollama list` shows its models, and `ollama pull` adds one"));
            };
            let version =
                digest(model).map(|id| Version { id, source: VersionSource::OllamaDigest });
            self.is_ollama = true;
            self.version = self.version.take().or(version);
            return Ok(());
        }
        self.probe_llama_cpp(needs_tools).await
    }

    async fn probe_llama_cpp(&mut self, needs_tools: bool) -> Result<()> {
        let mut props = self.get("../props").await?;
        // A router has many models, and answers with a dummy unless it is asked about one.
        let is_router = is_routers_dummy(&props);
        if is_router {
            let mut url = http::join(&self.base, "../props");
            url.query_pairs_mut().append_pair("model", self.model());
            props = self.get_url(url).await?;
        }
        let path = props["model_path"].as_str().filter(|_| !is_routers_dummy(&props));
        let Some(path) = path else { return Ok(()) };
        // llama.cpp would drop the tools and answer all the same.
        if needs_tools && props["chat_template_caps"]["supports_tools"] == false {
            return Err(Error::remote("the model's chat template has no tools")
                .with_hint("use --tool-mode json"));
        }
        // It tells no digest, and takes any model name. The folder is left out as nobody's business.
        let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let models = self.get("models").await?;
        let template = &props["chat_template"];
        let facts = if is_router {
            // Not every router tells a model's size, so its whole path goes into the hash.
            let meta = self.entry_in(&models).map_or(&Value::Null, |entry| &entry["meta"]);
            json!([path, meta["size"], meta["n_params"], template])
        } else {
            let meta = &models["data"][0]["meta"];
            json!([file, meta["size"], meta["n_params"], template])
        };
        let id = format!("{file}@{}", Hash::blake3(json::canonical(&facts).as_bytes()).short());
        self.version.get_or_insert(Version { id, source: VersionSource::LlamaCppProps });
        Ok(())
    }

    /// This model among those that a router lists.
    fn entry_in<'a>(&self, models: &'a Value) -> Option<&'a Value> {
        models["data"].as_array()?.iter().find(|entry| {
            let aliases = entry["aliases"].as_array().into_iter().flatten();
            aliases.chain([&entry["id"]]).any(|name| name == self.model())
        })
    }

    /// The model as Ollama has it in memory, which is what has just answered.
    pub(super) async fn loaded_model(&self) -> Option<LoadedModel> {
        let loaded = self.get("../api/ps").await.ok()?;
        let model = self.named_among(loaded["models"].as_array()?)?;
        let context_length =
            model["context_length"].as_u64().and_then(|length| length.try_into().ok());
        Some(LoadedModel { digest: digest(model), context_length })
    }

    fn named_among<'a>(&self, models: &'a [Value]) -> Option<&'a Value> {
        let wanted = [self.model().to_owned(), format!("{}:latest", self.model())];
        models.iter().find(|model| {
            wanted
                .iter()
                .any(|name| model["name"].as_str().is_some_and(|n| n.eq_ignore_ascii_case(name)))
        })
    }

    /// The JSON at a route that the server may not have, or null.
    async fn get(&self, route: &str) -> Result<Value> {
        self.get_url(http::join(&self.base, route)).await
    }

    async fn get_url(&self, url: Url) -> Result<Value> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let failure = match self.send(self.http.get(url.clone())).await {
                Ok(response) if response.status.is_success() => {
                    return Ok(response.body.parse().unwrap_or_default());
                }
                // llama.cpp says so while it loads its model.
                Ok(response) if response.status == 503 => {
                    Failure::of_status(&response, &self.server)
                }
                Err(broken) if broken.unreachable => {
                    return Failure::of_transport(&broken, &self.endpoint())
                        .into_cause()
                        .map(|_| Value::Null);
                }
                Ok(_) | Err(_) => return Ok(Value::Null),
            };
            match failure.wait_after(attempts).filter(|_| attempts <= self.server.retries) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(Value::Null),
            }
        }
    }
}

fn is_routers_dummy(props: &Value) -> bool {
    props["role"] == "router" || props["model_path"] == "none"
}

fn digest(model: &Value) -> Option<String> {
    model["digest"].as_str().filter(|digest| !digest.is_empty()).map(Into::into)
}
