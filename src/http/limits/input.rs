//! The limiter and cost that a request names.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::problem::Problem;
use crate::http::request::{IDEMPOTENCY_KEY_HEADER, Request};
use crate::http::wire::Int;
use crate::service::limits::{PermittedLimiter, PermittedPolicy, PolicyChoice};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PolicyQuery {
    #[param(default = "default")]
    policy: Option<String>,
    /// One of the policy's `tiers`, whose limits then apply.
    tier: Option<String>,
    /// The date on which the id's month begins.
    #[param(value_type = Option<u8>, minimum = 1, maximum = 31, default = 1)]
    month_starts: Option<Int>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CostQuery {
    #[param(default = "default")]
    policy: Option<String>,
    /// One of the policy's `tiers`, whose limits then apply.
    tier: Option<String>,
    /// The date on which the id's month begins.
    #[param(value_type = Option<u8>, minimum = 1, maximum = 31, default = 1)]
    month_starts: Option<Int>,
    #[param(value_type = Option<i64>, minimum = 0, default = 1)]
    cost: Option<Int>,
}

impl PolicyQuery {
    pub fn names_billing_date(&self) -> bool {
        self.month_starts.is_some()
    }
}

impl CostQuery {
    pub fn into_parts(self) -> (PolicyQuery, Option<i64>) {
        let Self { policy, tier, month_starts, cost } = self;
        (PolicyQuery { policy, tier, month_starts }, cost.map(Into::into))
    }
}

/// The limiter of the id in the path, under the named policy or the default one.
pub fn path_limiter(
    request: &Request,
    PolicyQuery { policy, tier, month_starts }: PolicyQuery,
) -> Result<PermittedLimiter<'_>, Problem> {
    let choice = PolicyChoice { policy, tier, month_starts: month_starts.map(Into::into) };
    let policy = PermittedPolicy::choose(&request.caller, &choice)?;
    Ok(policy.limiter(request.id_param("id")?))
}

/// For a route that applies each request, so that a key would promise what it does not do. `what`
/// names such a request.
pub fn refuse_idempotency_key(request: &Request, what: &str) -> Result<(), Problem> {
    if request.headers().contains_key(IDEMPOTENCY_KEY_HEADER) {
        return Err(Problem::invalid(format!(
            "{what} takes no Idempotency-Key: each one sent is applied"
        )));
    }
    Ok(())
}
