//! A chart as a picture: for each plan, its answers on the left and its levels on the right.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::{Chart, Level, Timeline};
use crate::output::{duration, duration_unit, figure};

const WIDTH: u32 = 960;
const HEADER_HEIGHT: u32 = 44;
const LINE_HEIGHT: u32 = 26;
const PLOT_HEIGHT: u32 = 154;
/// How many characters of a caption fit the width.
const LINE_LENGTH: usize = 100;
const MARGIN: i32 = 16;

// Told apart with any kind of colour vision.
const GRANTED: RGBColor = RGBColor(0, 114, 178);
const REFUSED: RGBColor = RGBColor(230, 159, 0);
const LEVEL: RGBColor = RGBColor(0, 158, 115);
const INK: RGBColor = RGBColor(36, 41, 47);
const GRID: RGBColor = RGBColor(228, 231, 235);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub fn save(path: &Path, title: &str, chart: &Chart) -> Result<()> {
    let mut svg = String::new();
    let rows: u32 = chart.timelines.iter().map(row_height).sum();
    let size = (WIDTH, HEADER_HEIGHT + rows + chart.note.as_ref().map_or(0, |_| LINE_HEIGHT));
    draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area(), title, chart)?;
    fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}

fn draw(page: &Area<'_>, title: &str, chart: &Chart) -> Result<()> {
    page.fill(&WHITE)?;
    let (header, mut rest) = page.split_vertically(HEADER_HEIGHT);
    header.draw_text(title, &bold(21), (MARGIN, 14))?;
    draw_legend(&header, chart)?;

    for timeline in &chart.timelines {
        let row;
        (row, rest) = rest.split_vertically(row_height(timeline));
        draw_row(row, chart, timeline)?;
    }
    if let Some(note) = &chart.note {
        rest.draw_text(note, &plain(15), (MARGIN, 4))?;
    }
    Ok(page.present()?)
}

fn row_height(timeline: &Timeline) -> u32 {
    let plots = match timeline.levels.len() as u32 {
        0 | 1 => PLOT_HEIGHT,
        levels => levels * (LINE_HEIGHT + PLOT_HEIGHT),
    };
    caption(timeline).len() as u32 * LINE_HEIGHT + plots
}

/// In lines, since a plan's text may be long.
fn caption(timeline: &Timeline) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in format!("{}: {}", timeline.plan, timeline.totals()).split_inclusive(" and ") {
        match lines.last_mut() {
            Some(line) if line.len() + part.len() <= LINE_LENGTH => *line += part,
            _ => lines.push(part.into()),
        }
    }
    lines
}

fn draw_row(mut area: Area<'_>, chart: &Chart, timeline: &Timeline) -> Result<()> {
    for line in caption(timeline) {
        area = draw_heading(&area, &line, &bold(17))?;
    }
    if timeline.levels.is_empty() {
        return draw_answers(&area, chart, timeline);
    }
    let (left, right) = area.split_horizontally(WIDTH * 3 / 5);
    draw_answers(&left, chart, timeline)?;
    let areas = right.split_evenly((timeline.levels.len(), 1));
    for (mut area, level) in areas.into_iter().zip(&timeline.levels) {
        if timeline.levels.len() > 1 {
            area = draw_heading(&area, &level.policy.to_string(), &plain(15))?;
        }
        draw_level(&area, chart, level)?;
    }
    Ok(())
}

/// Returns the area below it.
fn draw_heading<'a>(area: &Area<'a>, text: &str, style: &TextStyle<'_>) -> Result<Area<'a>> {
    let (heading, below) = area.split_vertically(LINE_HEIGHT);
    heading.draw_text(text, style, (MARGIN, 8))?;
    Ok(below)
}

fn draw_legend(header: &Area<'_>, chart: &Chart) -> Result<()> {
    let mut entries = vec![("granted", GRANTED, 5), ("refused", REFUSED, 5)];
    if chart.timelines.iter().any(|timeline| timeline.output.is_some()) {
        entries.push(("output", INK, 1));
    }
    let left = WIDTH as i32 - 85 * entries.len() as i32;
    for ((name, colour, half_height), x) in entries.into_iter().zip((left..).step_by(85)) {
        let corners = [(x, 22 - half_height), (x + 12, 22 + half_height)];
        header.draw(&Rectangle::new(corners, colour.filled()))?;
        header.draw_text(name, &plain(15), (x + 17, 17))?;
    }
    Ok(())
}

/// Each bar is a bin's arrivals, split into those granted and those refused.
fn draw_answers(area: &Area<'_>, chart: &Chart, timeline: &Timeline) -> Result<()> {
    let name = format!("arrivals per {}", duration(chart.bin as f64));
    let mut plot = axes(area, chart, chart.tallest(), &name)?;
    for (heights, colour) in [(&chart.arrivals, REFUSED), (&timeline.granted, GRANTED)] {
        plot.draw_series(AreaSeries::new(steps(chart, heights), 0.0, colour))?;
    }
    if let Some(output) = &timeline.output {
        let stroke = INK.stroke_width(if output.len() > 100 { 1 } else { 2 });
        plot.draw_series(LineSeries::new(steps(chart, output), stroke))?;
    }
    Ok(())
}

fn draw_level(area: &Area<'_>, chart: &Chart, level: &Level) -> Result<()> {
    let top = level.values.iter().copied().fold(level.policy.limit().max(1) as f64, f64::max);
    let series = AreaSeries::new(steps(chart, &level.values), 0.0, LEVEL.mix(0.2));
    axes(area, chart, top, level.name())?.draw_series(series.border_style(LEVEL))?;
    Ok(())
}

fn axes<'a, 'b>(area: &'a Area<'b>, chart: &Chart, top: f64, name: &str) -> Result<Plot<'a, 'b>> {
    let (unit, unit_name) = duration_unit(chart.span());
    let mut plot = ChartBuilder::on(area)
        .margin(6)
        .margin_left(MARGIN - 4)
        .margin_right(MARGIN + 8)
        .x_label_area_size(24)
        .y_label_area_size(36 + 7 * figure(top.round()).len() as u32)
        .build_cartesian_2d(0.0..chart.span() / unit, 0.0..top * 1.05)?;
    plot.configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(INK.mix(0.4))
        .label_style(plain(14))
        .x_labels(area.dim_in_pixel().0 as usize / 70)
        .x_label_formatter(&|&time| format!("{} {unit_name}", figure(time)))
        .y_labels((top as usize).min(5) + 1)
        .y_label_formatter(&|&value| figure(value))
        .y_desc(name)
        .draw()?;
    Ok(plot)
}

/// The outline of a bar for each bin.
fn steps(chart: &Chart, heights: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    let width = chart.bin as f64 / duration_unit(chart.span()).0;
    heights.iter().enumerate().flat_map(move |(index, &height)| {
        [index, index + 1].map(|edge| (edge as f64 * width, height))
    })
}

fn plain(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

fn bold(size: u32) -> TextStyle<'static> {
    ("sans-serif", size, FontStyle::Bold).into_font().color(&INK)
}
