//! The API's description. What it says of inputs comes from the types that parse them.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::reply::ERROR_SCHEMA;
use super::{api, checks, claims, runs};

pub async fn description() -> impl IntoResponse {
    let mut status = operation(
        "What the server is and what this host can do",
        &[
            ("runtime", "object"),
            ("safety", "object"),
            ("engineManifest", "object"),
            ("dockerVerifier", "object"),
        ],
    );
    status["security"] = json!([]);
    let mut list = operation(
        "Search the ledger, newest first",
        &[("receipts", "array"), ("next", "string null"), ("indexed", "integer"), ("indexing", "boolean")],
    );
    list["parameters"] = query::<runs::Search>();
    let claim = |summary| operation(summary, &[("claim", "object")]);

    let description = json!({
        "openapi": "3.1.0",
        "info": {"title": "th web", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": {
            api::STATUS: {"get": status},
            "/api/host": {"get": operation(
                "The workspace, the sandbox's readings and the engines' programs",
                &[("workspace", "string null"), ("sandbox", "object"), ("inventory", "object null")],
            )},
            "/api/engines": {"post": operation("Start each engine to read its version", &[("inventory", "object")])},
            "/api/runs": {"get": list},
            "/api/runs/{id}": {"get": by_id(receipt_operation("One receipt, verified again"))},
            "/api/receipt": {"post": taking::<checks::Ask>(receipt_operation("Compute a result and cross-check it"))},
            "/api/checks/cas": {"post": taking::<th_engines::Algebra>(receipt_operation("Check a piece of algebra"))},
            "/api/checks/smt": {"post": taking::<checks::Smt>(receipt_operation("Answer SMT-LIB queries"))},
            "/api/checks/proof": {"post": taking::<checks::Proof>(receipt_operation("Have Lean's kernel judge a proof"))},
            "/api/claims": {
                "get": operation(
                    "The claims, with the labels that they have earned",
                    &[("total", "integer"), ("claims", "array"), ("faults", "array")],
                ),
                "post": taking::<claims::NewClaim>(claim("Make a claim")),
            },
            "/api/claims/{id}/check": {"post": by_id(claim("Run the checks that a claim still needs"))},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": error()},
        },
    });
    ([(CONTENT_TYPE, "application/json")], description.to_string())
}

fn operation(summary: &str, fields: &[(&str, &str)]) -> Value {
    json!({
        "summary": summary,
        "responses": {"200": response("Success", fields), "default": {"$ref": "#/components/responses/Error"}},
    })
}

fn receipt_operation(summary: &str) -> Value {
    let fields = [
        ("verdict", "object"),
        ("signature", "object"),
        ("record", "object"),
        ("checks", "array null"),
        ("output", "object null"),
        ("restrictions", "array null"),
        ("receipt", "string"),
    ];
    operation(summary, &fields)
}

fn error() -> Value {
    let texts = ["schemaVersion", "createdAt", "method", "path", "error"].map(|name| (name, "string"));
    let others = [("localOnly", "boolean"), ("externalCalls", "array"), ("status", "integer")];
    response(ERROR_SCHEMA, &[&texts[..], &others].concat())
}

/// Each field comes with its JSON types.
fn response(description: &str, fields: &[(&str, &str)]) -> Value {
    let fields = fields.iter().chain(&[("requestId", "string")]);
    let typed = |&(name, types): &(&str, &str)| {
        (name.to_owned(), json!({"type": Value::from_iter(types.split(' '))}))
    };
    let schema = json!({
        "type": "object",
        "required": Value::from_iter(fields.clone().map(|(name, _)| *name)),
        "properties": Value::from_iter(fields.map(typed)),
    });
    json!({"description": description, "content": {"application/json": {"schema": schema}}})
}

fn by_id(mut operation: Value) -> Value {
    operation["parameters"] =
        json!([{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}]);
    operation
}

fn taking<T: JsonSchema>(mut operation: Value) -> Value {
    operation["requestBody"] =
        json!({"required": true, "content": {"application/json": {"schema": schema::<T>()}}});
    operation
}

fn query<T: JsonSchema>() -> Value {
    let schema = schema::<T>();
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})).collect()
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>().into()
}
