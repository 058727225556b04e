"""What the HTML report and the console share: SVG charts, and the way templates are filled in."""
