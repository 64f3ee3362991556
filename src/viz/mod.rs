//! Pictures, as SVG or as one self-contained HTML file.
