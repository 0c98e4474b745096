//! A bar for each ratio, on a logarithmic axis, so that a loss shows as plainly as a win.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Comparison, figure};

const WIDTH: i32 = 900;
const ROW_HEIGHT: i32 = 22;
const TOP: i32 = 70;
const BOTTOM: i32 = 34;
/// Where the labels end and the axis starts.
const LEFT: i32 = 260;
/// Where the axis ends and the ratios start.
const RIGHT: i32 = 730;
/// The axis runs from 1/16 to 16, and longer bars are cut there.
const DOUBLINGS: i32 = 4;

const WIN: RGBColor = RGBColor(0x1f, 0x77, 0xb4);
const LOSS: RGBColor = RGBColor(0xe6, 0x7e, 0x22);
const GRID: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);

fn x_of(ratio: f64) -> i32 {
    let share = (ratio.log2() / f64::from(DOUBLINGS)).clamp(-1.0, 1.0);
    (LEFT + RIGHT) / 2 + (share * f64::from(RIGHT - LEFT) / 2.0).round() as i32
}

/// The chart, as SVG.
pub(super) fn draw(title: &str, comparisons: &[Comparison]) -> Result<String> {
    let mut svg = String::new();
    let bottom = TOP + ROW_HEIGHT * comparisons.len() as i32;
    let area = SVGBackend::with_string(&mut svg, (WIDTH as u32, (bottom + BOTTOM) as u32)).into_drawing_area();
    let text = |text: &str, size: i32, anchor: HPos, at: (i32, i32)| {
        area.draw_text(text, &TextStyle::from(("sans-serif", size)).pos(Pos::new(anchor, VPos::Center)), at)
    };
    area.fill(&WHITE)?;
    text(&format!("ebbdb against the best peer. {title}"), 22, HPos::Center, (WIDTH / 2, 22))?;
    text("the peer is better", 16, HPos::Right, (x_of(1.0) - 12, TOP - 14))?;
    text("ebbdb is better", 16, HPos::Left, (x_of(1.0) + 12, TOP - 14))?;
    for power in -DOUBLINGS..=DOUBLINGS {
        let x = x_of(2_f64.powi(power));
        area.draw(&PathElement::new([(x, TOP), (x, bottom)], if power == 0 { BLACK } else { GRID }))?;
        let label = if power < 0 { format!("1/{}", 1 << -power) } else { format!("{}×", 1 << power) };
        text(&label, 15, HPos::Center, (x, bottom + 14))?;
    }
    for (row, y) in comparisons.iter().zip((TOP + ROW_HEIGHT / 2..).step_by(ROW_HEIGHT as usize)) {
        let colour = if row.ratio >= 1.0 { WIN } else { LOSS };
        area.draw(&Rectangle::new(
            [(x_of(row.ratio.min(1.0)), y - 7), (x_of(row.ratio.max(1.0)), y + 7)],
            colour.filled(),
        ))?;
        text(row.label, 16, HPos::Right, (LEFT - 10, y))?;
        text(&format!("{}× {}", figure(row.ratio), row.peer), 16, HPos::Left, (RIGHT + 10, y))?;
    }
    area.present()?;
    drop(area);
    Ok(svg)
}
