//! Blocking calls on top of `object_store`.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::{Error as KeyError, Path as Key};
use object_store::{ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::deadline::{UPLOADS_AT_ONCE, answered, uploaded};
use super::requests::{Client, Object};

/// A larger file is uploaded in pieces of this size. S3 takes 10,000 of them.
const PIECE_BYTES: u64 = 8 << 20;
/// The most that S3 lists in one answer.
const PAGE_KEYS: usize = 1000;

struct S3 {
    store: AmazonS3,
    runtime: Runtime,
    uploads: Semaphore,
}

/// A bucket's connections and credentials are shared by the whole process.
pub fn connect(bucket: &str) -> Result<Arc<dyn Client>, String> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<S3>>> = Mutex::new(BTreeMap::new());
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = clients.get(bucket) {
        return Ok(client.clone());
    }
    // The library has one limit for all requests. `deadline` gives each its own.
    let no_limit = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
    let mut builder =
        (AmazonS3Builder::from_env().with_bucket_name(bucket)).with_config(no_limit, "1000h");
    // Whoever spells out an http:// endpoint means it, as the AWS tools take it.
    let endpoints = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
    let endpoint = endpoints.iter().find_map(|name| std::env::var(name).ok());
    if endpoint.is_some_and(|url| url.starts_with("http://"))
        && std::env::var_os("AWS_ALLOW_HTTP").is_none()
    {
        builder = builder.with_allow_http(true);
    }
    let store = (builder.build())
        .map_err(|cause| format!("{cause}. Check the AWS_ environment variables"))?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .map_err(|cause| format!("cannot start the S3 client: {cause}"))?;
    let client = Arc::new(S3 {
        store,
        runtime,
        uploads: Semaphore::new(UPLOADS_AT_ONCE),
    });
    clients.insert(bucket.to_owned(), client.clone());
    Ok(client)
}

/// Unlike `Key::from`, it leaves the name as it is.
fn parse(key: &str) -> io::Result<Key> {
    let cause = "its key has an empty or dotted folder name, or a control character";
    Key::parse(key).map_err(|_| io::Error::new(ErrorKind::InvalidFilename, cause))
}

fn describe(object: ObjectMeta) -> Object {
    let tag = (object.e_tag).unwrap_or_else(|| object.last_modified.to_string());
    Object {
        key: object.location.into(),
        size: object.size,
        version: format!("{} {tag}", object.size),
        modified: Some(object.last_modified.into()),
    }
}

/// The key for which the library has refused a whole page of a listing.
fn refused_key(error: &object_store::Error) -> Option<&String> {
    match error {
        object_store::Error::InvalidPath {
            source: KeyError::EmptySegment { path } | KeyError::BadSegment { path, .. },
        } => Some(path),
        _ => None,
    }
}

/// Consoles mark a folder with an empty object `name/`, which the library lists as `name`.
fn drop_folder_markers(objects: &mut Vec<Object>, folder: &str) {
    let folders = objects.iter().flat_map(|object| {
        let ends = object.key.match_indices('/');
        ends.map(|(end, _)| object.key[..end].to_owned())
    });
    let folders: HashSet<_> = folders.chain([folder.to_owned()]).collect();
    objects.retain(|object| {
        !object.key.ends_with('/') && (object.size > 0 || !folders.contains(&object.key))
    });
}

impl S3 {
    fn request<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        Ok(self.runtime.block_on(answered(request))??)
    }

    /// Pages shrink until a refused key is alone on one, and the listing goes on after that key.
    async fn list_pages(&self, prefix: Option<&str>, most: usize) -> io::Result<Vec<Object>> {
        let (mut objects, mut keys) = (Vec::new(), PAGE_KEYS);
        let mut options = PaginatedListOptions::default();
        while objects.len() < most {
            options.max_keys = Some(keys.min(most));
            match answered(self.store.list_paginated(prefix, options.clone())).await? {
                Ok(page) => {
                    objects.extend(page.result.objects.into_iter().map(describe));
                    (options.offset, options.page_token) = (None, page.page_token);
                    keys = PAGE_KEYS.min(2 * keys);
                    if options.page_token.is_none() {
                        break;
                    }
                }
                Err(error) if refused_key(&error).is_some() && keys > 1 => keys = keys.div_ceil(8),
                Err(error) => {
                    let is_new = |key: &&String| Some(*key) != options.offset.as_ref();
                    let key = refused_key(&error).filter(is_new).cloned().ok_or(error)?;
                    (options.offset, options.page_token) = (Some(key.clone()), None);
                    objects.push(Object::unreadable(key));
                }
            }
        }
        Ok(objects)
    }

    async fn upload_file(&self, key: &Key, file: &File) -> io::Result<()> {
        let size = file.metadata()?.len();
        let turn = async || self.uploads.acquire().await.map_err(io::Error::other);
        let piece = |start: u64| {
            let mut piece = vec![0; PIECE_BYTES.min(size - start) as usize];
            file.read_exact_at(&mut piece, start).map(|()| piece)
        };
        if size <= PIECE_BYTES {
            let _turn = turn().await?;
            uploaded(size, self.store.put(key, piece(0)?.into())).await??;
            return Ok(());
        }
        let mut upload = answered(self.store.put_multipart(key)).await??;
        // A piece is numbered when it is handed over, so turns are taken in order.
        let starts = futures_util::stream::iter((0..size).step_by(PIECE_BYTES as usize));
        let turns = starts.then(async |start| Ok::<_, io::Error>((turn().await?, piece(start)?)));
        let sent = turns.try_for_each_concurrent(None, |(turn, piece)| {
            let sending = upload.put_part(piece.into());
            async move {
                let _turn = turn;
                Ok(uploaded(PIECE_BYTES, sending).await??)
            }
        });
        if let Err(cause) = sent.await {
            _ = answered(upload.abort()).await;
            return Err(cause);
        }
        uploaded(PIECE_BYTES, upload.complete()).await??;
        Ok(())
    }
}

impl Client for S3 {
    fn head(&self, key: &str) -> io::Result<Object> {
        self.request(self.store.head(&parse(key)?)).map(describe)
    }

    fn list(&self, folder: &str, most: usize) -> io::Result<Vec<Object>> {
        let prefix = (!folder.is_empty()).then(|| format!("{folder}/"));
        let mut objects = (self.runtime).block_on(self.list_pages(prefix.as_deref(), most))?;
        drop_folder_markers(&mut objects, folder);
        Ok(objects)
    }

    fn get(&self, key: &str, range: Option<Range<u64>>) -> io::Result<Bytes> {
        let (key, options) = (parse(key)?, GetOptions::new().with_range(range));
        self.request(async { self.store.get_opts(&key, options).await?.bytes().await })
    }

    fn download(
        &self,
        key: &str,
        take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Object> {
        let answer = self.request(self.store.get(&parse(key)?))?;
        let object = describe(answer.meta.clone());
        let mut pieces = answer.into_stream();
        while let Some(piece) = self.request(pieces.try_next())? {
            take(&piece)?;
        }
        Ok(object)
    }

    fn put(&self, key: &str, content: &[u8]) -> io::Result<()> {
        (self.request(self.store.put(&parse(key)?, content.to_vec().into()))).map(drop)
    }

    fn upload(&self, key: &str, file: &Path) -> io::Result<()> {
        (self.runtime).block_on(self.upload_file(&parse(key)?, &File::open(file)?))
    }

    fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (parse(from)?, parse(to)?);
        // The server answers once it has copied all of the object.
        Ok((self.runtime).block_on(uploaded(PIECE_BYTES, self.store.copy(&from, &to)))??)
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        self.request(self.store.delete(&parse(key)?))
    }
}
