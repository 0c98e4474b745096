//! The findings as one page, with no script and nothing to fetch.
//!
//! Names come from users. They appear only between tags, never in an attribute, and always through [`text`].

use ebbdb::BytesWritten;
use html_escape::encode_text as text;
use indicatif::{HumanBytes, HumanCount};

use super::findings::{Findings, Point};
use super::tables;

const CAUSES: [&str; 6] = ["log", "padding", "checkpoint", "merge", "cleaner", "index build"];
/// How many colours the style sheet has.
const COLOURS: usize = 8;
/// The edges of the line chart's plot, in a view box of 880 by 340.
const LEFT: f64 = 60.0;
const RIGHT: f64 = 840.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 290.0;

/// The whole page.
pub fn render(findings: &Findings) -> String {
    let by_index = findings.indexes().map(|(set, index)| (format!("{}: {}", set.name, index.name), index.written));
    let by_set = findings.sets.iter().map(|set| (set.name.clone(), set.written));
    let definitions = findings.indexes().map(|(set, index)| [set.name.clone(), index.definition.to_string()]);
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>What indexes cost: {source}</title>
<style>{style}</style>
<h1>What indexes cost</h1>
<p>{summary}</p>
<section class="figures">{sets}{indexes}</section>
<p class="note">{key}</p>
<h2>Bytes written for each index, by cause</h2>
{by_index}
<h2>All bytes written under each set, by cause</h2>
{by_set}
<h2>Amplification as the data grows</h2>
<p class="note">Bytes written for each byte inserted. Each point is a load into an empty database.</p>
{growth}
<h2>What each set adds to it</h2>
<p class="note">The same, less the amplification with no index.</p>
{added}
<h2>Definitions</h2>
{definitions}
</html>
"#,
        source = text(&findings.source),
        style = include_str!("page.css"),
        summary = text(&tables::summary(findings)),
        sets = table(tables::SET_HEADING, tables::set_rows(findings)),
        indexes = table(tables::INDEX_HEADING, tables::index_rows(findings)),
        key = tables::KEY,
        by_index = bars(by_index.collect()),
        by_set = bars(by_set.collect()),
        growth = lines(findings, |_| 0.0),
        added = lines(findings, |at| findings.sets[0].growth[at].amplification),
        definitions = table(["Set", "Index"], definitions),
    )
}

fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let heading = heading.map(|name| format!("<th>{name}</th>")).concat();
    let row = |row: [String; N]| format!("<tr>{}</tr>\n", row.map(|cell| format!("<td>{}</td>", text(&cell))).concat());
    format!("<div class=\"scroll\"><table><tr>{heading}</tr>\n{}</table></div>\n", String::from_iter(rows.map(row)))
}

fn legend<'a>(entries: impl Iterator<Item = (usize, &'a str)>) -> String {
    let entry = |(at, name)| format!("<span><i class=\"c{}\"></i>{}</span>", at % COLOURS, text(name));
    format!("<p class=\"legend\">{}</p>\n", String::from_iter(entries.map(entry)))
}

fn by_cause(written: &BytesWritten) -> [u64; CAUSES.len()] {
    [written.log, written.padding, written.checkpoint, written.merge, written.cleaner, written.index_build]
}

/// A stacked bar for each row, all to one scale.
fn bars(rows: Vec<(String, BytesWritten)>) -> String {
    let longest = rows.iter().map(|(_, written)| written.total).fold(1, u64::max) as f64;
    let occurs = |&(cause, _): &(usize, &str)| rows.iter().any(|(_, written)| by_cause(written)[cause] > 0);
    let mut html = legend(CAUSES.into_iter().enumerate().filter(occurs)) + "<div class=\"bars\">\n";
    for (label, written) in &rows {
        html += &format!("<div>{}</div><div class=\"bar\">", text(label));
        for (cause, bytes) in by_cause(written).into_iter().enumerate().filter(|(_, bytes)| *bytes > 0) {
            let (width, name, bytes) = (100.0 * bytes as f64 / longest, CAUSES[cause], HumanBytes(bytes));
            html += &format!(r#"<i class="c{cause}" style="width:{width:.2}%" title="{name}: {bytes}"></i>"#);
        }
        html += &format!("</div><div>{}</div>\n", HumanBytes(written.total));
    }
    html + "</div>"
}

/// A line for each set, above the `floor` at each size. Sizes double from point to point, so even spacing is a logarithmic axis.
fn lines(findings: &Findings, floor: impl Fn(usize) -> f64) -> String {
    let sizes = &findings.sets[0].growth;
    let height = |(at, point): (usize, &Point)| (point.amplification - floor(at)).max(0.0);
    let highest = findings.sets.iter().flat_map(|set| set.growth.iter().enumerate().map(height)).fold(0.001, f64::max);
    let decade = 10_f64.powf((highest / 6.0).log10().floor());
    let step = decade * [1.0, 2.0, 5.0].into_iter().find(|times| highest <= 6.0 * decade * times).unwrap_or(10.0);
    let (ticks, decimals) = ((highest / step).ceil(), (-step.log10().floor()).max(0.0) as usize);
    let x = |at: usize| LEFT + (RIGHT - LEFT) * at as f64 / (sizes.len() - 1).max(1) as f64;
    let y = |amplification: f64| BOTTOM - (BOTTOM - TOP) * amplification / (ticks * step);

    let mut svg = legend(findings.sets.iter().map(|set| set.name.as_str()).enumerate());
    svg += r#"<svg viewBox="0 0 880 340" role="img" aria-label="Amplification by number of documents">"#;
    for value in (0..=ticks as u32).map(|tick| f64::from(tick) * step) {
        let (y, end) = (y(value), LEFT - 10.0);
        svg += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
        svg += &format!(r#"<text class="tick" x="{end}" y="{y:.1}">{value:.decimals$}</text>"#);
    }
    for (at, point) in sizes.iter().enumerate() {
        svg += &format!(r#"<text x="{:.1}" y="{}">{}</text>"#, x(at), BOTTOM + 20.0, HumanCount(point.documents));
    }
    svg += &format!(r#"<text x="{}" y="{}">documents</text>"#, LEFT.midpoint(RIGHT), BOTTOM + 42.0);
    for (position, set) in findings.sets.iter().enumerate() {
        let (mut points, mut dots) = (String::new(), String::new());
        for (at, value) in set.growth.iter().enumerate().map(height).enumerate() {
            let (x, y, name) = (x(at), y(value), text(&set.name));
            points += &format!("{x:.1},{y:.1} ");
            dots += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5"><title>{name}: {value:.3}</title></circle>"#);
        }
        svg += &format!("\n<g class=\"c{}\"><polyline points=\"{points}\"/>{dots}</g>", position % COLOURS);
    }
    svg + "</svg>"
}
