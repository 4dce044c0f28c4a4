//! `th key`.

use serde_json::json;
use th_policy::Host;

use crate::present::{Answer, print, print_json, warn};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the key's id and PEM as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Sign with a new key from now on; receipts of the old one still verify
    Rotate,
}

pub fn run(args: Args) -> Answer {
    let host = Host::current()?;
    let key = match args.action {
        None => th_evidence::public_key(&host)?,
        Some(Action::Rotate) => {
            let key = th_evidence::rotate_key(&host)?;
            warn(
                "this is the new key. A `th` that is still running signs with the old one until it restarts",
            );
            key
        }
    };
    if args.json {
        print_json(&json!({"keyId": key.id(), "pem": key.pem()}))
    } else {
        print(key.pem().trim_end())
    }?;
    Ok(true)
}
