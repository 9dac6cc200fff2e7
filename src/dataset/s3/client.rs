//! Blocking calls on top of `object_store`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, future};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, WriteMultipart};
use tokio::runtime::Runtime;

use super::requests::{Client, Object};

/// A larger file is uploaded in pieces of this size. S3 takes 10,000 of them.
const PIECE_BYTES: usize = 16 << 20;
const PIECES_IN_FLIGHT: usize = 2;

struct S3 {
    store: AmazonS3,
    runtime: Runtime,
}

/// A bucket's connections and credentials are shared by the whole process.
pub fn connect(bucket: &str) -> Result<Arc<dyn Client>, String> {
    static CLIENTS: Mutex<BTreeMap<String, Arc<S3>>> = Mutex::new(BTreeMap::new());
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = clients.get(bucket) {
        return Ok(client.clone());
    }
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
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
    let client = Arc::new(S3 { store, runtime });
    clients.insert(bucket.to_owned(), client.clone());
    Ok(client)
}

/// Unlike `Key::from`, it leaves the name as it is.
fn parse(key: &str) -> io::Result<Key> {
    Key::parse(key).map_err(|cause| io::Error::new(ErrorKind::InvalidInput, cause))
}

fn describe(object: ObjectMeta) -> Object {
    let version = format!(
        "{} {}",
        object.size,
        object
            .e_tag
            .unwrap_or_else(|| object.last_modified.to_string())
    );
    Object {
        key: object.location.into(),
        size: object.size,
        version,
    }
}

impl S3 {
    async fn upload_file(&self, key: &str, path: &Path) -> io::Result<()> {
        let (key, mut file) = (parse(key)?, File::open(path)?);
        let mut next_piece = || {
            let mut piece = Vec::new();
            (file
                .by_ref()
                .take(PIECE_BYTES as u64)
                .read_to_end(&mut piece))
            .map(|_| piece)
        };
        let mut piece = next_piece()?;
        if piece.len() < PIECE_BYTES {
            self.store.put(&key, piece.into()).await?;
            return Ok(());
        }
        let upload = self.store.put_multipart(&key).await?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PIECE_BYTES);
        while !piece.is_empty() {
            if let Err(cause) = upload.wait_for_capacity(PIECES_IN_FLIGHT).await {
                _ = upload.abort().await;
                return Err(cause.into());
            }
            upload.put(piece.into());
            piece = next_piece()?;
        }
        upload.finish().await?;
        Ok(())
    }
}

impl Client for S3 {
    fn head(&self, key: &str) -> io::Result<Object> {
        Ok(describe(
            self.runtime.block_on(self.store.head(&parse(key)?))?,
        ))
    }

    fn list(&self, folder: &str, most: usize) -> io::Result<Vec<Object>> {
        let objects = self.store.list(Some(&parse(folder)?)).take(most);
        Ok(self
            .runtime
            .block_on(objects.map_ok(describe).try_collect())?)
    }

    fn get(&self, key: &str, range: Option<Range<u64>>) -> io::Result<Bytes> {
        self.runtime.block_on(async {
            let options = GetOptions::new().with_range(range);
            Ok(self
                .store
                .get_opts(&parse(key)?, options)
                .await?
                .bytes()
                .await?)
        })
    }

    fn download(&self, key: &str, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        self.runtime.block_on(async {
            // A request has a time limit, which one piece meets on a slow link too.
            let key = parse(key)?;
            let object = self.store.head(&key).await?;
            let fetch = async |start: u64| {
                let options = GetOptions::new()
                    .with_range(Some(start..object.size.min(start + PIECE_BYTES as u64)))
                    .with_if_match(object.e_tag.clone());
                self.store.get_opts(&key, options).await?.bytes().await
            };
            let pieces = futures_util::stream::iter((0..object.size).step_by(PIECE_BYTES));
            let mut pieces = std::pin::pin!(pieces.map(&fetch).buffered(PIECES_IN_FLIGHT));
            while let Some(piece) = pieces.try_next().await? {
                take(&piece)?;
            }
            Ok(())
        })
    }

    fn put(&self, key: &str, content: &[u8]) -> io::Result<()> {
        self.runtime
            .block_on(self.store.put(&parse(key)?, content.to_vec().into()))?;
        Ok(())
    }

    fn upload(&self, files: &[(String, PathBuf)]) -> io::Result<()> {
        let uploads = files.iter().map(|(key, path)| self.upload_file(key, path));
        self.runtime
            .block_on(future::join_all(uploads))
            .into_iter()
            .collect()
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        Ok(self.runtime.block_on(self.store.delete(&parse(key)?))?)
    }
}
