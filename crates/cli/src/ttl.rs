//! `ebbdb ttl`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bson::{Bson, Document, RawBson, RawDocumentBuf, doc};
use ebbdb::{Client, ExpiryForecast, IndexModel};
use indicatif::HumanCount;
use serde_json::{Value, json};

use crate::commands::Namespace;
use crate::ejson::{self, Mode};
use crate::report::{Report, count, printable, table};
use crate::{dates, folder, progress};

const UNITS: [(&str, u64); 4] = [("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1)];
const LONGEST_BAR: u64 = 30;

/// Show what each TTL index will delete and when, and what it never will; or preview a new lifetime
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb ttl data
  ebbdb ttl data app.logins --index seen_1 --lifetime 15m
  ebbdb ttl data shop.carts --field changed --filter '{guest: true}' --lifetime 30d

It changes nothing.")]
pub struct Args {
    /// The database folder
    dir: PathBuf,
    /// Only this collection
    #[arg(value_name = "DB.COLLECTION")]
    namespace: Option<Namespace>,
    /// Preview this lifetime: seconds, or a number and a unit, such as 15m, 12h or 30d
    #[arg(long, value_parser = parse_lifetime, requires = "namespace", requires = "proposal")]
    lifetime: Option<Duration>,
    /// Preview it on this existing index
    #[arg(long, value_name = "NAME", group = "proposal", requires = "lifetime")]
    index: Option<String>,
    /// Preview it on a new index of this field
    #[arg(long, group = "proposal", requires = "lifetime")]
    field: Option<String>,
    /// The new index's partial filter
    #[arg(long, value_name = "JSON", value_parser = ejson::parse_document, requires = "field", conflicts_with = "index")]
    filter: Option<RawDocumentBuf>,
    #[command(flatten)]
    report: Report,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let client = folder::read(&args.dir)?;
    let spinner = progress::spinner("Reading");
    let forecasts = match &args.namespace {
        Some(namespace) => forecast_one(&client, namespace, &args)?,
        None => client.forecast_expiry()?,
    };
    drop(spinner);
    let described = forecasts.iter().map(as_json).collect::<Result<Vec<_>>>()?;
    args.report.print(&described, || {
        let texts = forecasts.iter().zip(&described).map(|(it, json)| as_text(it, json, args.lifetime.is_some()));
        texts.reduce(|all, text| all + "\n" + &text).unwrap_or("There is no TTL index.".into())
    })
}

fn forecast_one(client: &Client, namespace: &Namespace, args: &Args) -> Result<Vec<ExpiryForecast>> {
    let collection = client.database(&namespace.db).collection::<Document>(&namespace.collection);
    let mut indexes = collection.list_indexes().run()?;
    if let Some(field) = &args.field {
        let index = IndexModel::new(doc! { field: 1 });
        indexes = vec![match &args.filter {
            Some(filter) => index.partial_filter_expression(Document::try_from(filter)?),
            None => index,
        }];
    } else if let Some(name) = &args.index {
        indexes.retain(|index| index.options.as_ref().and_then(|options| options.name.as_ref()) == Some(name));
        if indexes.is_empty() {
            bail!("{namespace} has no index named {name}");
        }
    }
    let mut forecasts = Vec::new();
    for mut index in indexes {
        let lifetime = &mut index.options.get_or_insert_default().expire_after;
        *lifetime = args.lifetime.or(*lifetime);
        if lifetime.is_some() {
            forecasts.push(collection.preview_expiry(&index)?);
        }
    }
    Ok(forecasts)
}

fn parse_lifetime(text: &str) -> Result<Duration> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim();
    // "ms" is not minutes, and "M" might be months.
    let is_named =
        |name: &str| [&name[..1], name, &format!("{name}s")].contains(&unit) || (name, unit) == ("minute", "min");
    let size = if unit.is_empty() { Some(1) } else { UNITS.iter().find(|(name, _)| is_named(name)).map(|unit| unit.1) };
    let seconds = digits.parse::<u64>().ok().zip(size).and_then(|(number, size)| number.checked_mul(size));
    seconds.map(Duration::from_secs).context("give a whole number of seconds, or one that ends in s, m, h or d")
}

/// In the largest unit that is exact.
fn spell(time: Duration) -> String {
    let is_exact = |&(_, size): &(_, u64)| size == 1 || time.as_secs() >= size && time.as_secs().is_multiple_of(size);
    UNITS.into_iter().find(is_exact).map_or_default(|(name, size)| count(time.as_secs() / size, name))
}

fn relaxed(value: impl Into<Bson>) -> Result<Value> {
    let mut text = Vec::new();
    ejson::write_value(&mut text, RawBson::try_from(value.into())?.as_raw_bson_ref(), Mode::Relaxed)?;
    Ok(serde_json::from_slice(&text)?)
}

fn as_json(forecast: &ExpiryForecast) -> Result<Value> {
    let bars = forecast.histogram.iter();
    let bars =
        bars.map(|bar| json!({ "withinSeconds": bar.within.map(|it| it.as_secs()), "documents": bar.documents }));
    let never = forecast
        .never
        .iter()
        .map(|it| Ok(json!({ "holds": it.holds, "documents": it.documents, "sampleId": relaxed(&it.sample_id)? })));
    Ok(json!({
        "namespace": forecast.namespace,
        "index": forecast.index,
        "field": forecast.field,
        "expireAfterSeconds": forecast.lifetime.as_secs(),
        "filter": relaxed(forecast.filter.clone())?,
        "documents": forecast.documents,
        "atOnce": forecast.at_once,
        "nextDeadline": forecast.next_deadline.and_then(|deadline| dates::iso(deadline.timestamp_millis())),
        "histogram": Vec::from_iter(bars),
        "never": never.collect::<Result<Vec<_>>>()?,
        "byOtherIndexes": forecast.by_other_indexes,
        "outsideFilter": forecast.outside_filter,
    }))
}

/// `json` is the same forecast, and has its values in their printed form.
fn as_text(forecast: &ExpiryForecast, json: &Value, is_preview: bool) -> String {
    let ExpiryForecast { namespace, index, field, documents, at_once, .. } = forecast;
    let mut title = format!("{namespace}, index {index}: {} after {field}", spell(forecast.lifetime));
    title.extend(forecast.filter.is_some().then(|| format!(", where {}", json["filter"])));
    title.extend(json["nextDeadline"].as_str().map(|deadline| format!("\nThe next deadline is {deadline}.")));
    title.extend(is_preview.then(|| {
        format!(
            "\nOf {}, {} would go at once. Nothing was changed.",
            count(*documents, "document"),
            HumanCount(*at_once)
        )
    }));

    let bar = |number: u64| "#".repeat((number * LONGEST_BAR).div_ceil(*documents.max(&1)) as usize);
    let row = |when: String, number: u64, note: String| [when, HumanCount(number).to_string(), bar(number), note];
    let mut rows = Vec::from_iter(is_preview.then(|| row("at once".into(), *at_once, String::new())));
    for bar in &forecast.histogram {
        let when = bar.within.map_or("later".into(), |within| format!("within {}", spell(within)));
        rows.push(row(when, bar.documents, String::new()));
    }
    for (place, never) in forecast.never.iter().enumerate() {
        let holds =
            if never.holds == "missing" { "is missing".into() } else { format!("has the type {}", never.holds) };
        let sample = &json["never"][place]["sampleId"];
        rows.push(row("never".into(), never.documents, format!("{field} {holds}, as in _id {sample}")));
    }
    let rest = [
        ("never", forecast.outside_filter, "outside the filter"),
        ("otherwise", forecast.by_other_indexes, "by another TTL index"),
    ];
    rows.extend(
        rest.into_iter().filter(|it| it.1 > 0).map(|(when, number, note)| row(when.into(), number, note.into())),
    );
    format!("{}\n{}", printable(&title), table(["Expires", "Documents", "", ""], rows))
}
