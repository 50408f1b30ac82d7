//! The token that EKS's API servers take: a presigned `GetCallerIdentity`, which the server makes and the client does not.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{self, SignableBody, SignableRequest, SignatureLocation, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use janitor_core::error::{CloudError, CloudResult, ErrorKind, Trouble};
use janitor_core::model::ClusterName;
use url::Url;

pub(crate) async fn sign(
    config: &SdkConfig,
    region: &str,
    cluster: &ClusterName,
    now: SystemTime,
) -> CloudResult<String> {
    let url = presign(config, region, cluster, now).await.map_err(|error| {
        CloudError::new(ErrorKind::Denied, "signing a token", "NoCredentials", &error.to_string())
            .with(Trouble::NoCredentials)
    })?;
    Ok(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url.as_str())))
}

async fn presign(
    config: &SdkConfig,
    region: &str,
    cluster: &ClusterName,
    now: SystemTime,
) -> Result<Url, Box<dyn Error + Send + Sync>> {
    let identity = config.credentials_provider().ok_or("there are none")?.provide_credentials().await?.into();
    // EKS takes only STS's own hosts, whatever endpoint this session uses.
    let mut url =
        Url::parse(DefaultResolver::new().resolve_endpoint(&Params::builder().region(region).build()?).await?.url())?;
    url.set_query(Some("Action=GetCallerIdentity&Version=2011-06-15"));
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) =
        (SignatureLocation::QueryParams, Some(Duration::from_secs(60)));
    let params =
        SigningParams::builder().identity(&identity).region(region).name("sts").time(now).settings(settings).build()?;
    let request = SignableRequest::new(
        "GET",
        url.as_str(),
        [("x-k8s-aws-id", cluster.as_str())].into_iter(),
        SignableBody::empty(),
    )?;
    let (signature, _) = http_request::sign(request, &params.into())?.into_parts();
    url.query_pairs_mut().extend_pairs(signature.params());
    Ok(url)
}

#[cfg(test)]
mod tests {
    use aws_credential_types::Credentials;
    use aws_credential_types::provider::SharedCredentialsProvider;

    use super::*;

    async fn url_in(region: &str) -> String {
        let credentials = Credentials::new("AKIAEXAMPLE", "secret", Some("a+b/c=".into()), None, "test");
        let config = SdkConfig::builder().credentials_provider(SharedCredentialsProvider::new(credentials));
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000);
        let token = sign(&config.endpoint_url("http://127.0.0.1:1").build(), region, ClusterName::new("shop"), now)
            .await
            .unwrap();
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn the_signature_is_the_one_that_botocore_gives() {
        let url = url_in("eu-west-1").await;
        assert!(
            url.starts_with("https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15&"),
            "{url}"
        );
        assert!(
            url.contains("X-Amz-Signature=a5877e5eabb00a240231f473cb8eb040bdd23e3a30ebe18661784a91f619119e")
                && !url.contains("shop"),
            "{url}"
        );
    }

    #[tokio::test]
    async fn another_partition_has_its_own_host() {
        assert!(url_in("cn-north-1").await.starts_with("https://sts.cn-north-1.amazonaws.com.cn/?"));
    }
}
