//! `th mcp`: tools for an agent, over stdio. Each file of tools adds its `tools()` below.

mod code;
mod engines;
mod tool;
mod transport;

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
};
use rmcp::model::{ServerCapabilities, ServerConfig};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use th_engines::Checker;
use th_evidence::{Error, WarmRunner, code_run};
use th_policy::Host;
use th_policy::gate::Operator;
use th_supervisor::{Refusal, Spawner};

use self::tool::{Calls, Tool};
use crate::policy_flags::PolicyFlags;
use crate::present::Answer;

const INSTRUCTIONS: &str = "Runs code in a sandbox that has no network and sees only the workspace and the toolchains. \
    Each run is measured and gets a signed receipt. Rely on `networkAccess: none` only when a record says so.";

#[derive(clap::Args)]
#[command(
    after_help = "The policy is the ceiling for every call. The root is --workspace, else $TRUTH_HARNESS_ROOT, \
    else $CLAUDE_PROJECT_DIR, else this folder. Code runs only if TRUTH_HARNESS_ALLOW_CODE_RUN=1."
)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFlags,
}

/// What every tool works with.
pub struct Server {
    pub operator: Operator,
    pub warm: Arc<WarmRunner>,
    pub checker: Checker,
}

fn tools() -> Vec<Tool> {
    [code::tools(), engines::tools()].into_iter().flatten().collect()
}

pub fn run(args: Args, spawner: Result<Spawner, Refusal>) -> Answer {
    let spawner = spawner?;
    let host = Host::current()?;
    let mut operator = Operator::of_server(args.policy.into_policy(&host)?, &host);
    let warm = Arc::new(WarmRunner::for_latency(spawner, host)?);
    code_run::prepare(&mut operator, &warm);
    let checker = Checker::new(warm.runner().clone(), warm.spawner().clone(), Default::default());
    let checker =
        checker.with_root(operator.root().ok()).under(operator.policy()).starting_ahead(warm.clone());
    let server = Arc::new(Server { operator, warm, checker });
    let failed = |error: &dyn std::error::Error| Error::Invalid(format!("cannot serve MCP: {error}"));
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| failed(&error))?;
    runtime.block_on(async {
        let (transport, abandoned) = transport::Stdio::open().map_err(|error| failed(&error))?;
        let calls = Calls::new(server);
        let serve = async {
            match (Handler { tools: tools(), calls: calls.clone() }).serve(transport).await {
                Ok(service) => service.waiting().await.map(drop).map_err(|error| failed(&error)),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(failed(&error)),
            }
        };
        let served = tokio::select! {
            served = serve => served,
            _ = abandoned => Ok(()),
        };
        calls.end().await;
        served.map(|()| true)
    })
}

struct Handler {
    tools: Vec<Tool>,
    calls: Arc<Calls>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("th", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(|tool| tool.listing.clone()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.tools.iter().find(|tool| tool.listing.name == request.name);
        let unknown = || {
            ErrorData::invalid_params(
                format!("there is no tool {:.200?}. tools/list names them", request.name),
                None,
            )
        };
        Ok(self
            .calls
            .make(tool.ok_or_else(unknown)?, request.arguments.unwrap_or_default(), context)
            .await
            .into())
    }
}
