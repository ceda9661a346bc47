//! TLS, checked as far as `sslmode` asks.

use crate::db::url::{DbUrl, Tls, TlsMode};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme,
    StreamOwned,
};
use std::fmt::Display;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

pub fn start<S: Read + Write>(
    url: &DbUrl,
    mut socket: S,
) -> io::Result<StreamOwned<ClientConnection, S>> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is what Redis's TLS uses"
    )]
    let provider = crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { mode: url.tls.mode, roots: roots(&url.tls)?, algorithms };
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match &url.tls.identity {
        None => config.with_no_client_auth(),
        Some((cert, key)) => {
            let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| about(key, error))?;
            (config.with_client_auth_cert(certificates(cert)?, secret))
                .map_err(|error| about(cert, error))?
        }
    };
    let name = ServerName::try_from(url.host.clone()).map_err(io::Error::other)?;
    let mut connection = ClientConnection::new(config.into(), name).map_err(io::Error::other)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut socket)?;
    }
    Ok(StreamOwned::new(connection, socket))
}

fn roots(tls: &Tls) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &tls.ca {
        Some(path) => certificates(path)?,
        None if tls.mode >= TlsMode::VerifyCa => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    });
    Ok(roots)
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(about(path, "it holds no certificate in PEM")),
        found => found.map_err(|error| about(path, error)),
    }
}

fn about(path: &Path, error: impl Display) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl Verifier {
    /// A signature by a certificate that nobody vouches for proves nothing, and the check would
    /// refuse the version 1 certificates that many servers have.
    fn signed(&self, check: impl FnOnce() -> Signed) -> Signed {
        if self.mode >= TlsMode::VerifyCa {
            check()
        } else {
            Ok(HandshakeSignatureValid::assertion())
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= TlsMode::VerifyCa {
            let (cert, all) = (ParsedCertificate::try_from(cert)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&cert, &self.roots, chain, now, all)?;
            if self.mode == TlsMode::VerifyFull {
                verify_server_name(&cert, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        self.signed(|| crypto::verify_tls12_signature(message, cert, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        self.signed(|| crypto::verify_tls13_signature(message, cert, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
