//! The chart at the head of the page: a bar for every speed-up that has a target.

use std::fmt::Write;

const WIDTH: f64 = 860.0;
const AXIS_START: f64 = 330.0;
const AXIS_END: f64 = 800.0;
const TOP: f64 = 76.0;
const ROW: f64 = 19.0;
const MET: &str = "#1f77b4";
const MISSED: &str = "#e8890c";
const BY_FLOOR: &str = "#7f9fb8";

struct Bar<'a> {
    /// The heading of the page that the row stands under.
    group: &'a str,
    name: &'a str,
    label: &'a str,
    speed_up: f64,
    target: f64,
    colour: &'static str,
}

/// Finds the table rows with cells like `3.20x | ≥ 3x met` or `2.52x | floor 2.68x, 6% away`.
fn bars(page: &str) -> Vec<Bar<'_>> {
    let mut group = "";
    let rows = page.lines().filter_map(|line| {
        if line.starts_with('#') {
            group = line.trim_start_matches(['#', ' ']);
        }
        let cells: Vec<&str> = line.strip_prefix('|')?.split('|').map(str::trim).collect();
        cells.windows(2).find_map(|pair| {
            let speed_up = pair[0].strip_suffix('x')?.parse().ok()?;
            let (kind, rest) = pair[1].split_once(' ')?;
            let (target, verdict) = rest.split_once('x')?;
            let colour = match (kind, verdict) {
                ("≥", " met") => MET,
                ("≥", _) => MISSED,
                ("floor", _) => BY_FLOOR,
                _ => return None,
            };
            let target = target.parse().ok()?;
            Some(Bar { group, name: cells[0], label: pair[0], speed_up, target, colour })
        })
    });
    rows.collect()
}

struct Svg(String);

impl Svg {
    fn rect(&mut self, x: f64, y: f64, width: f64, height: f64, fill: &str) {
        let size = format!(r#"width="{width:.1}" height="{height:.1}""#);
        let _ = writeln!(self.0, r#"<rect x="{x:.1}" y="{y:.1}" {size} fill="{fill}"/>"#);
    }

    fn text(&mut self, x: f64, y: f64, style: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        let _ = writeln!(self.0, r#"<text x="{x:.1}" y="{y:.1}" style="{style}">{text}</text>"#);
    }
}

pub fn draw(page: &str) -> String {
    let bars = bars(page);
    let groups: Vec<&[Bar]> = bars.chunk_by(|a, b| a.group == b.group).collect();
    let height = TOP + ROW * (bars.len() as f64 + 1.3 * groups.len() as f64 + 1.0);
    let most = bars.iter().map(|bar| bar.speed_up.max(bar.target)).fold(2.0, f64::max);
    let least = bars.iter().map(|bar| bar.speed_up).fold(1.0, f64::min);
    let x = |ratio: f64| AXIS_START + (AXIS_END - AXIS_START) * (ratio / least).log(most / least);

    let mut svg = Svg(String::new());
    svg.rect(0.0, 0.0, WIDTH, height, "#fff");
    let title = "How many times faster cacheguard is (1x is a tie; log scale)";
    svg.text(16.0, 26.0, "font-size:16px;font-weight:bold", title);
    for (left, width, fill, meaning) in [
        (16.0, 12.0, MET, "target met"),
        (120.0, 12.0, MISSED, "target missed"),
        (250.0, 12.0, BY_FLOOR, "no module could meet it"),
        (440.0, 2.0, "#000", "target, or else the floor"),
    ] {
        svg.rect(left, 38.0, width, 12.0, fill);
        svg.text(left + width + 6.0, 48.0, "", meaning);
    }
    for tick in [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 10.0, 15.0, 30.0].into_iter().filter(|&t| t <= most)
    {
        svg.rect(
            x(tick),
            TOP,
            1.0,
            height - TOP - 10.0,
            if tick == 1.0 { "#888" } else { "#e4e4e4" },
        );
        svg.text(x(tick), TOP - 6.0, "text-anchor:middle;fill:#555", &format!("{tick}x"));
    }

    let mut y = TOP;
    for group in groups {
        y += 1.3 * ROW;
        svg.text(16.0, y, "font-weight:bold", group[0].group);
        for bar in group {
            y += ROW;
            let (left, right) = (x(bar.speed_up.min(1.0)), x(bar.speed_up.max(1.0)));
            svg.text(28.0, y, "", bar.name);
            svg.rect(left, y - 10.5, right - left, 13.0, bar.colour);
            svg.rect(x(bar.target) - 1.0, y - 12.5, 2.0, 17.0, "#000");
            svg.text(WIDTH - 12.0, y, "text-anchor:end", bar.label);
        }
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height:.0}\" \
         width=\"{WIDTH}\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n{}</svg>\n",
        svg.0
    )
}
