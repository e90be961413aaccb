//! Where profiles are sent and how, by `--push` and OpenTelemetry's variables. No message here shows a credential.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use crate::cli::Mistake;

const PROFILES_PATH: &str = "/v1development/profiles";
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Destination {
    pub agent: ureq::Agent,
    pub url: Uri,
    /// The URL without its password and its query.
    pub name: String,
    pub headers: HeaderMap,
    pub compresses: bool,
    pub attributes: BTreeMap<String, String>,
}

/// With its name. An empty one counts as not set.
fn variable(name: &str) -> Option<(String, String)> {
    env::var(name).ok().filter(|value| !value.trim().is_empty()).map(|value| (name.into(), value.trim().into()))
}

/// That for profiles comes before that for all signals.
fn exporter_variable(suffix: &str) -> Option<(String, String)> {
    variable(&format!("OTEL_EXPORTER_OTLP_PROFILES_{suffix}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
}

fn pairs(setting: Option<(String, String)>) -> Result<Vec<(String, String)>, Mistake> {
    let Some((name, list)) = setting else { return Ok(Vec::new()) };
    let pair = |entry: &str| entry.split_once('=').map(|(key, value)| (decoded(key), decoded(value)));
    let pairs: Option<_> = list.split(',').filter(|entry| !entry.trim().is_empty()).map(pair).collect();
    pairs.ok_or_else(|| Mistake(format!("{name} is no list of pairs: write it as key=value,key=value")))
}

struct Endpoint {
    url: Uri,
    name: String,
    credentials: Option<String>,
}

impl Endpoint {
    /// With `is_whole`, no path is added.
    fn parse(text: &str, is_whole: bool) -> Result<Self, Mistake> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("", text.trim()));
        // A password may hold any character, so all before the last `@` is kept out of messages.
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(before, rest)| (Some(before), rest));
        let (place, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let given = if scheme.is_empty() { place.to_owned() } else { format!("{scheme}://{place}") };
        let refuse = || Mistake(format!("cannot push to {given:?}: write a URL such as http://collector:4318"));
        let scheme = scheme.to_lowercase();
        let name = match place.trim_end_matches('/') {
            _ if is_whole => format!("{scheme}://{place}"),
            place if place.ends_with(PROFILES_PATH) => format!("{scheme}://{place}"),
            place => format!("{scheme}://{place}{PROFILES_PATH}"),
        };
        let url: Uri = format!("{name}{query}").parse().map_err(|_| refuse())?;
        let (authority, host) = url.authority().zip(url.host()).ok_or_else(refuse)?;
        let has_bad_port = authority.as_str() != host && url.port_u16().is_none_or(|port| port == 0);
        if !["http", "https"].contains(&&*scheme) || host.is_empty() || has_bad_port {
            return Err(refuse());
        }
        Ok(Self { url, name, credentials: credentials.map(decoded) })
    }

    fn is_local(&self) -> bool {
        let host = self.url.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

fn read_pem<T>(suffix: &str, what: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Result<Option<T>, Mistake> {
    let Some((name, path)) = exporter_variable(suffix) else { return Ok(None) };
    let bytes = fs::read(&path).map_err(|cause| Mistake(format!("cannot read {path}, which {name} names: {cause}")))?;
    parse(&bytes).map(Some).ok_or_else(|| Mistake(format!("{path}, which {name} names, holds no {what} in PEM")))
}

fn certificates(pem: &[u8]) -> Option<Vec<Certificate<'static>>> {
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    Some(parse_pem(pem).filter_map(certificate).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

fn tls() -> Result<TlsConfig, Mistake> {
    let of_system = || {
        let found = rustls_native_certs::load_native_certs().certs;
        found.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
    };
    let roots = read_pem("CERTIFICATE", "certificate", certificates)?.unwrap_or_else(of_system);
    let chain = read_pem("CLIENT_CERTIFICATE", "certificate", certificates)?;
    let client = match (chain, read_pem("CLIENT_KEY", "private key", |pem| PrivateKey::from_pem(pem).ok())?) {
        (Some(chain), Some(key)) => Some(ClientCert::new_with_certs(&chain, key)),
        (None, None) => None,
        _ => {
            return Err(Mistake(
                "set both OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY".into(),
            ));
        }
    };
    Ok(TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).client_cert(client).build())
}

fn headers(credentials: Option<&str>) -> Result<HeaderMap, Mistake> {
    let basic = credentials.map(|it| (AUTHORIZATION.to_string(), format!("Basic {}", STANDARD.encode(it))));
    let mut headers = HeaderMap::new();
    for (key, value) in pairs(exporter_variable("HEADERS"))?.into_iter().chain(basic) {
        let header = HeaderName::try_from(key).ok().zip(HeaderValue::try_from(value).ok());
        let refusal = || Mistake("OTEL_EXPORTER_OTLP_HEADERS holds a character that no HTTP header may have".into());
        let (key, value) = header.ok_or_else(refusal)?;
        headers.insert(key, value);
    }
    Ok(headers)
}

/// The index of its value among `choices`, the first by default.
fn choice(suffix: &str, choices: &[&str]) -> Result<usize, Mistake> {
    let Some((name, value)) = exporter_variable(suffix) else { return Ok(0) };
    let index = choices.iter().position(|choice| value.eq_ignore_ascii_case(choice));
    index
        .ok_or_else(|| Mistake(format!("{name} is {value:?}, and ascribe can send only with {}", choices.join(" or "))))
}

impl Destination {
    pub fn new(url: Option<&str>) -> Result<Self, Mistake> {
        let endpoint = match (url, exporter_variable("ENDPOINT")) {
            (Some(url), _) => Endpoint::parse(url, false),
            (None, Some((name, url))) => Endpoint::parse(&url, name.contains("PROFILES")),
            (None, None) => Endpoint::parse(DEFAULT_ENDPOINT, false),
        }?;
        // The variable may be meant for the program's own traces, and a URL says enough.
        if url.is_none() {
            choice("PROTOCOL", &["http/protobuf"])?;
        }
        let timeout = match exporter_variable("TIMEOUT") {
            Some((name, value)) => Duration::from_millis(
                value.parse().map_err(|_| Mistake(format!("{name} is {value:?}: write a number of milliseconds")))?,
            ),
            None => DEFAULT_TIMEOUT,
        };
        let mut settings = ureq::Agent::config_builder()
            .user_agent(concat!("ascribe/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(timeout).filter(|timeout| !timeout.is_zero()));
        if endpoint.url.scheme_str() == Some("https") {
            settings = settings.tls_config(tls()?);
        }
        if endpoint.is_local() {
            settings = settings.proxy(None);
        }
        let mut attributes = BTreeMap::from_iter(pairs(variable("OTEL_RESOURCE_ATTRIBUTES"))?);
        if let Some((_, service)) = variable("OTEL_SERVICE_NAME") {
            attributes.insert("service.name".into(), service);
        }
        Ok(Self {
            agent: settings.build().new_agent(),
            headers: headers(endpoint.credentials.as_deref())?,
            compresses: choice("COMPRESSION", &["gzip", "none"])? == 0,
            url: endpoint.url,
            name: endpoint.name,
            attributes,
        })
    }
}
