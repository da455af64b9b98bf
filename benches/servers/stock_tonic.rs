//! The baseline: a tonic server as its tutorial builds one, which decides nothing.

use tonic::{Request, Response, Status, transport::Server};
use weir::proto::rate_limit_response::Code;
use weir::proto::rate_limit_service_server::{RateLimitService, RateLimitServiceServer};
use weir::proto::{RateLimitRequest, RateLimitResponse};

struct AdmitAll;

#[tonic::async_trait]
impl RateLimitService for AdmitAll {
    async fn should_rate_limit(
        &self,
        _: Request<RateLimitRequest>,
    ) -> Result<Response<RateLimitResponse>, Status> {
        Ok(Response::new(RateLimitResponse { overall_code: Code::Ok.into(), ..Default::default() }))
    }
}

#[tokio::main]
pub async fn serve(port: u16) -> anyhow::Result<()> {
    let address = ([127, 0, 0, 1], port).into();
    Ok(Server::builder().add_service(RateLimitServiceServer::new(AdmitAll)).serve(address).await?)
}
