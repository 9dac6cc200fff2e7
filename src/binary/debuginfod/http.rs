//! One HTTP GET. An absent resource is `ErrorKind::NotFound`.

use std::io::{self, Read};

#[cfg(feature = "debuginfod")]
pub fn get(url: &str) -> io::Result<impl Read> {
    use ureq::tls::{RootCerts, TlsConfig};
    // `ring` is deprecated for its lack of post-quantum key exchange. The alternative, AWS-LC, is a
    // far larger C library to build.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    // The system's certificates, since a company's server often has an authority of its own.
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider.into());
    let agent = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("etm2parquet/", env!("CARGO_PKG_VERSION")));
    match agent.build().new_agent().get(url).call() {
        Ok(response) => Ok(response.into_body().into_reader()),
        Err(ureq::Error::StatusCode(404)) => Err(io::ErrorKind::NotFound.into()),
        // Its own text would repeat the URL, with any password.
        Err(ureq::Error::BadUri(_)) => Err(io::Error::other("that is no http:// or https:// URL")),
        Err(cause) => Err(io::Error::other(cause)),
    }
}

#[cfg(not(feature = "debuginfod"))]
pub fn get(_url: &str) -> io::Result<impl Read> {
    let cause = "this etm2parquet was built without the cargo feature \"debuginfod\"";
    Err::<io::Empty, _>(io::Error::other(cause))
}
