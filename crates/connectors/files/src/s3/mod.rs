//! Amazon S3 and the stores that speak its protocol, as a [`Bucket`].

mod crypto;
mod ends;
mod errors;
mod runtime;
mod settings;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use rowferry_core::{Cancel, Endpoint, Error, Result};

use self::ends::Ends;
use self::errors::explain;
use self::runtime::Task;
use self::settings::Settings;
use crate::bytes::{Bucket, Extent, Object, Pending, Stat, Upload};

/// The metadata that holds [`Stat::mark`].
const MARK: &str = "rowferry-upload";

#[derive(Clone)]
struct S3 {
    client: Arc<AmazonS3>,
    url: String,
    identity: String,
    ends: Ends,
    cancel: Cancel,
}

/// What the endpoint names. Nothing is sent yet.
pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Object> {
    let variables = std::env::vars_os();
    let variables =
        variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let settings = Settings::new(endpoint, &variables.collect())?;
    let bucket = S3 {
        client: Arc::new(settings.client()?),
        identity: format!("s3:{}/{}", settings.server, settings.bucket),
        url: settings.url,
        ends: Ends::default(),
        cancel: cancel.clone(),
    };
    bucket.path(&settings.key)?;
    Ok(Object { bucket: Arc::new(bucket), key: settings.key, stat: None })
}

impl S3 {
    /// Refuses a key that a server or a proxy might take for another.
    fn path(&self, key: &str) -> Result<Path> {
        Path::parse(key).ok().filter(|path| path.as_ref() == key).ok_or_else(|| {
            Error::usage(format!("cannot use the key {key:?} in {}", self.url))
                .with_hint("a key may have no control character, and no part that is empty, . or ..")
        })
    }

    /// Starts a request. `verb` says in an error what was to be done to the object.
    fn request<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        verb: &str,
        key: &str,
        send: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Task<T> {
        let action = format!("{verb} {}/{key}", self.url);
        let request = self.path(key).map(|path| send(Arc::clone(&self.client), path));
        Task::start(&self.cancel, async move { request?.await.map_err(|cause| explain(&action, &cause)) })
    }

    fn fetch(&self, key: &str, stat: &Stat, range: Range<u64>) -> Pending<Vec<u8>> {
        let (object, stat, wanted) = (format!("{}/{key}", self.url), stat.clone(), range.end - range.start);
        let options = GetOptions::new().with_range(Some(range)).with_if_match(stat.version.clone());
        let request = self.request("read", key, |client, path| async move {
            let read = async {
                let found = client.get_opts(&path, options).await?;
                Ok((stat_of(found.meta.clone()), found.bytes().await?))
            };
            match read.await {
                Err(object_store::Error::Precondition { .. }) => Ok(None),
                read => read.map(Some),
            }
        });
        // Not every store heeds the condition.
        let unquoted =
            |stat: &Stat| stat.version.as_deref().map(|version| version.trim_matches('"').to_owned());
        let is_same = move |now: &Stat| {
            now.byte_count == stat.byte_count && (stat.version.is_none() || unquoted(now) == unquoted(&stat))
        };
        Box::new(move || match request.wait()?.filter(|(now, _)| is_same(now)) {
            Some((_, bytes)) if bytes.len() as u64 == wanted => Ok(bytes.into()),
            Some(_) => Err(Error::connection(format!("the download of {object} was cut short"))),
            None => Err(crate::bytes::changed_meanwhile(object)),
        })
    }
}

fn stat_of(meta: ObjectMeta) -> Stat {
    Stat { byte_count: meta.size, version: meta.e_tag, mark: None }
}

impl Bucket for S3 {
    fn url(&self) -> &str {
        &self.url
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        let request = self.request("look at", key, |client, path| async move {
            let found = match client.get_opts(&path, GetOptions::new().with_head(true)).await {
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                found => found?,
            };
            let mark = found.attributes.get(&Attribute::Metadata(MARK.into())).map(|mark| mark.to_string());
            Ok(Some(Stat { mark, ..stat_of(found.meta) }))
        });
        request.wait()
    }

    fn list(&self, folder: &str, extent: Extent) -> Result<Vec<(String, Option<Stat>)>> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let request = self.request("list", folder, |client, _| async move {
            // The first of two may be the empty object by which some tools mark a folder.
            let max_keys = (extent == Extent::Glance).then_some(2);
            let mut options =
                PaginatedListOptions { delimiter: Some("/".into()), max_keys, ..Default::default() };
            let mut names = Vec::new();
            loop {
                let page = client.list_paginated(Some(&prefix), options.clone()).await?;
                let folders = page.result.common_prefixes.into_iter().map(|path| (path, None));
                let objects =
                    page.result.objects.into_iter().map(|meta| (meta.location.clone(), Some(stat_of(meta))));
                let name =
                    |(path, stat): (Path, _)| Some((path.as_ref().strip_prefix(&prefix)?.to_owned(), stat));
                names.extend(folders.chain(objects).filter_map(name));
                options.page_token = page.page_token;
                if options.page_token.is_none() || extent == Extent::Glance && !names.is_empty() {
                    return Ok(names);
                }
            }
        });
        request.wait()
    }

    fn get(&self, key: &str, stat: &Stat, range: Range<u64>) -> Pending<Vec<u8>> {
        self.ends.get((key, stat), range, |range| self.fetch(key, stat, range))
    }

    fn put(&self, key: &str, content: Vec<u8>) -> Pending<()> {
        let put =
            |client: Arc<AmazonS3>, path| async move { client.put(&path, content.into()).await.map(drop) };
        self.request("write", key, put).pending()
    }

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>> {
        self.path(key)?;
        Ok(Box::new(upload::Multipart::new(self.clone(), key)))
    }

    fn redeem(&self, key: &str, ticket: &str) -> Result<bool> {
        upload::redeem(self, key, ticket)
    }

    fn remove(&self, key: &str) -> Pending<()> {
        self.request("remove", key, |client, path| async move { client.delete(&path).await }).pending()
    }
}
