//! The links and addresses in a text, and their domains.
//!
//! Decisions are recomputed from these for good, so the link finder's version is pinned.

use std::collections::BTreeSet;

use linkify::{LinkFinder, LinkKind};
use serde_json::Value;
use url::Url;

use super::values;
use crate::policy::Version;

/// `report.pdf` has the form of a domain. These endings are no top-level domains.
const FILE_ENDINGS: [&str; 24] = [
    "cfg", "conf", "csv", "doc", "docx", "exe", "gif", "gz", "htm", "html", "jpeg", "jpg", "js",
    "json", "log", "pdf", "png", "ppt", "pptx", "txt", "xls", "xlsx", "yaml", "yml",
];

/// Web links with or without their scheme, IPv4 addresses and mail addresses, each with its domain.
pub fn in_text(text: &str) -> Vec<(&str, Option<String>)> {
    let mut links = Vec::new();
    if !text.contains(['.', ':']) {
        return links;
    }
    for link in LinkFinder::new().url_must_have_scheme(false).links(text) {
        let text = link.as_str();
        let domain = match text.rsplit_once('@') {
            Some((_, domain)) if *link.kind() == LinkKind::Email => {
                host(&format!("http://{domain}"))
            }
            _ if text.contains("://") => host(text),
            _ if is_file_name(text) => continue,
            _ => host(&format!("http://{text}")),
        };
        links.push((text, domain));
    }
    links
}

fn is_file_name(text: &str) -> bool {
    let is_ending = |ending: &str| FILE_ENDINGS.iter().any(|e| e.eq_ignore_ascii_case(ending));
    !text.contains(['/', '?', '#', ':']) && text.rsplit('.').next().is_some_and(is_ending)
}

/// The host that a browser would go to.
fn host(link: &str) -> Option<String> {
    let host = Url::parse(link).ok()?.host_str()?.to_ascii_lowercase();
    let host = host.trim_end_matches('.');
    Some(host.strip_prefix("www.").unwrap_or(host).to_owned())
}

/// The domains of an argument's links and addresses.
pub fn domains(argument: &Value) -> BTreeSet<String> {
    let mut domains = BTreeSet::new();
    values::each_leaf(argument, Version::CURRENT, &mut |leaf| {
        // A link whose host cannot be read stands for itself, so that no list of domains has it.
        let links = in_text(leaf).into_iter();
        domains.extend(links.map(|(link, domain)| domain.unwrap_or_else(|| values::plain(link))));
        // A client may read the whole value as one link, where prose would have it end sooner.
        domains.extend(host(leaf));
    });
    domains
}
