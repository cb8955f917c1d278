//! A client of debuginfod servers, which shares its cache with other tools that use them.

use std::{
    env, fs,
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, mpsc},
    time::{Duration, Instant},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::{
    file::{Headers, ObjectFile},
    mapping::Bytes,
    options::Task,
};

const RESERVED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// What the other clients wait by default. A server may have to unpack a package before it answers.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// The most that is downloaded, so that an endless answer cannot fill the disk.
const MAX_DOWNLOAD: u64 = 32 << 30;
/// How long the cache remembers that no server had a file.
const MISS_LIFETIME: Duration = Duration::from_secs(600);

/// The debuginfod servers to ask, and where their answers are kept.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    /// A server that cannot be reached is dropped, so that it does not delay every library.
    servers: Arc<Mutex<Vec<String>>>,
    cache: PathBuf,
    timeout: Duration,
}

enum Transfer {
    Length(Option<u64>),
    Data(Vec<u8>),
    Done,
    NotFound,
    Failed(String),
}

enum Failure {
    NotFound,
    Cancelled,
    /// What came is cut short, or is some other file.
    Unsound,
    Server(String),
    Cache(io::Error),
}

impl Debuginfod {
    /// The servers in `DEBUGINFOD_URLS`, if there are any.
    pub fn from_env() -> Option<Debuginfod> {
        Debuginfod::new(&env::var("DEBUGINFOD_URLS").ok()?)
    }

    /// The servers in a list of URLs that are separated by spaces, if there are any.
    pub fn new(urls: &str) -> Option<Debuginfod> {
        let servers: Vec<_> = urls.split_whitespace().map(|url| url.trim_end_matches('/').into()).collect();
        let directory = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache = directory("DEBUGINFOD_CACHE_PATH").or_else(|| {
            let caches = directory("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
            Some(caches.join("debuginfod_client"))
        })?;
        let seconds = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|text| text.parse().ok());
        let timeout = seconds.filter(|&seconds| seconds > 0).map_or(DEFAULT_TIMEOUT, Duration::from_secs);
        (!servers.is_empty()).then(|| Debuginfod { servers: Arc::new(servers.into()), cache, timeout })
    }

    pub(crate) fn debug_file(&self, build_id: &[u8], owner: &ObjectFile) -> Option<PathBuf> {
        let what = format!("debug information for {}", owner.path.display());
        let is_sound = |path: &Path| {
            let headers = Bytes::read(path).ok().and_then(|(bytes, _)| Headers::parse(&bytes, None).ok());
            headers.is_some_and(|it| it.damage.is_none() && it.build_id.is_none_or(|id| id == build_id))
        };
        self.fetch(build_id, "debuginfo", "debuginfo", &what, owner, &is_sound)
    }

    pub(crate) fn source(&self, path: &Path, owner: &ObjectFile) -> Option<PathBuf> {
        let separator = if path.is_absolute() { "" } else { "/" };
        let request = percent_encode(path.as_os_str().as_bytes(), RESERVED_IN_PATH);
        // The path comes from the debug information, so it must not be able to leave the cache.
        let cached = format!("source{}", path.to_string_lossy().replace('/', "##"));
        let (build_id, what) = (owner.headers.build_id.as_deref()?, path.display().to_string());
        self.fetch(build_id, &format!("source{separator}{request}"), &cached, &what, owner, &|_| true)
    }

    fn fetch(
        &self,
        id: &[u8],
        request: &str,
        cached: &str,
        what: &str,
        owner: &ObjectFile,
        is_sound: &dyn Fn(&Path) -> bool,
    ) -> Option<PathBuf> {
        let (id, environment) = (hex::encode(id), &owner.environment);
        let path = self.cache.join(&id).join(cached);
        if let Ok(file) = fs::metadata(&path) {
            // An empty file records a miss.
            if file.len() > 0 && is_sound(&path) {
                return Some(path);
            } else if file.len() == 0 && file.modified().ok()?.elapsed().is_ok_and(|age| age < MISS_LIFETIME)
            {
                return None;
            }
        }
        let servers = crate::lock(&self.servers).clone();
        let mut is_miss = !servers.is_empty();
        for server in servers {
            let task = environment.start(format!("Downloading {what}"), None);
            match self.download(format!("{server}/buildid/{id}/{request}"), &path, task, is_sound) {
                Ok(()) => return Some(path),
                Err(Failure::NotFound) => continue,
                Err(Failure::Unsound) => {
                    environment.warn(format!("the {what} from {server} is damaged or does not match"));
                    is_miss = false;
                    continue;
                }
                Err(Failure::Server(reason)) => {
                    environment.warn(format!("{server} is skipped from now on: {reason}"));
                    crate::lock(&self.servers).retain(|other| *other != server);
                    is_miss = false;
                    continue;
                }
                Err(Failure::Cancelled) => environment.warn(format!("cancelled the download of {what}")),
                Err(Failure::Cache(error)) => environment.warn(format!("{}: {error}", path.display())),
            }
            return None;
        }
        if is_miss {
            // Failing to record a miss only means asking again.
            let _ = fs::create_dir_all(self.cache.join(&id)).and_then(|()| fs::write(&path, ""));
        }
        None
    }

    /// The transfer runs on a thread of its own, so that a silent server cannot hold up a cancellation.
    fn download(
        &self,
        url: String,
        path: &Path,
        mut task: Task<'_>,
        is_sound: &dyn Fn(&Path) -> bool,
    ) -> Result<(), Failure> {
        let directory = path.parent().unwrap_or(&self.cache);
        fs::create_dir_all(directory).map_err(Failure::Cache)?;
        let mut file = tempfile::NamedTempFile::new_in(directory).map_err(Failure::Cache)?;
        let (sender, receiver) = mpsc::sync_channel(16);
        std::thread::spawn(move || sender.send(transfer(&url, &sender)).is_ok());
        let (mut done, mut last_heard) = (0, Instant::now());
        while !task.is_cancelled() {
            let message = match receiver.recv_timeout(CANCEL_CHECK_INTERVAL) {
                Ok(message) => message,
                Err(mpsc::RecvTimeoutError::Timeout) if last_heard.elapsed() < self.timeout => continue,
                Err(_) => return Err(Failure::Server("it did not answer in time".into())),
            };
            match message {
                Transfer::Length(length) => task.total = length,
                Transfer::Data(_) if done > MAX_DOWNLOAD => {
                    return Err(Failure::Server(format!("it sent over {} GiB", MAX_DOWNLOAD >> 30)));
                }
                Transfer::Data(data) => {
                    file.write_all(&data).map_err(Failure::Cache)?;
                    done += data.len() as u64;
                }
                // An answer with no length ends in the same way whether or not it is whole.
                Transfer::Done if !is_sound(file.path()) => return Err(Failure::Unsound),
                Transfer::Done => {
                    file.as_file().sync_data().map_err(Failure::Cache)?;
                    return file.persist(path).map(drop).map_err(|e| Failure::Cache(e.error));
                }
                Transfer::NotFound => return Err(Failure::NotFound),
                Transfer::Failed(reason) => return Err(Failure::Server(reason)),
            }
            task.report(done);
            last_heard = Instant::now();
        }
        Err(Failure::Cancelled)
    }
}

/// Sends the body as it arrives, and returns how the transfer ended.
fn transfer(url: &str, sender: &mpsc::SyncSender<Transfer>) -> Transfer {
    #[allow(deprecated, reason = "the other provider takes minutes to build, and these files are public")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build();
    let body = match ureq::get(url).config().tls_config(tls).build().call() {
        Ok(response) => response.into_body(),
        Err(ureq::Error::StatusCode(404)) => return Transfer::NotFound,
        Err(error) => return Transfer::Failed(error.to_string()),
    };
    let mut message = Transfer::Length(body.content_length());
    let mut body = body.into_reader();
    while sender.send(message).is_ok() {
        let mut data = vec![0; 1 << 16];
        match body.read(&mut data) {
            Ok(0) => return Transfer::Done,
            Ok(length) => data.truncate(length),
            Err(error) => return Transfer::Failed(error.to_string()),
        }
        message = Transfer::Data(data);
    }
    Transfer::Failed("nobody is waiting for the file".into())
}
