// Draws the `Document` of document.py. It arrives as JSON, and none of it is evaluated.
#let report = json(bytes(sys.inputs.report))
#let accent = rgb(report.colors.accent)
#let faint = rgb(report.colors.faint)
#let shade = rgb(report.colors.shade)

#set document(title: report.document.title)
#set text(font: report.fonts, size: 10.5pt, lang: report.document.language, fill: rgb("#1d232a"))
#set par(leading: 0.75em, spacing: 1.2em)
#set page(paper: "a4", margin: (x: 2.2cm, y: 2.3cm), footer: context {
  set text(size: 8pt, fill: luma(110))
  report.document.title
  h(1fr)
  counter(page).display("1 / 1", both: true)
})
#show heading: set text(fill: accent)
#show heading: set block(above: 1.7em, below: 0.9em)
#show heading.where(level: 1): it => block(
  width: 100%, inset: (bottom: 10pt), stroke: (bottom: 1.2pt + accent), sticky: true, below: 1.1em,
  text(size: 20pt, it.body),
)
#show link: set text(fill: accent)
#show raw: set text(font: ("DejaVu Sans Mono", ..report.fonts))

// A word that is wider than the page may break anywhere.
#show regex("[!-~]{40,}"): it => it.text.clusters().map(box).join()

#let words(spans) = for span in spans {
  let body = if span.code { raw(span.text) } else { span.text }
  if span.bold { body = strong(body) }
  if span.italic { body = emph(body) }
  if span.struck { body = strike(body) }
  if span.link != none { body = link(span.link, underline(body)) }
  [#body]
}

#let grid-of(it) = {
  let count = it.aligns.len()
  set text(size: if count > 12 { 6pt } else if count > 7 { 8pt } else { 9.5pt })
  show table.cell.where(y: 0): set text(fill: white, weight: "bold")
  let draw(columns) = table(
    columns: columns,
    align: it.aligns.map(name => (left: left, center: center, right: right).at(name)),
    inset: (x: if count > 7 { 3pt } else { 8pt }, y: 6.5pt),
    stroke: (x: none, y: 0.5pt + faint),
    fill: (_, y) => if y == 0 { accent } else if calc.even(y) { shade },
    table.header(..it.rows.first().map(words)),
    ..it.rows.slice(1).map(row => row.map(words)).flatten(),
  )
  // Equal columns fill the page, unless some cell is too long for its share.
  let longest = calc.max(..it.rows.map(row => calc.max(..row.map(
    cell => cell.map(span => span.text.len()).sum(default: 0),
  ))))
  draw(if longest * count <= 90 { (1fr,) * count } else { count })
}

#let picture(it) = block(width: 100%, above: 1.6em, below: 1.6em, breakable: false, {
  let drawn = image.with(it.image, alt: it.description)
  // Unseen, this text makes a chart's labels searchable, and has their fonts checked.
  place(text(size: 1pt, fill: white, it.description))
  layout(page => {
    let size = measure(drawn())
    let scale = calc.min(1, page.width / size.width, 17cm / size.height)
    align(center, drawn(width: size.width * scale))
  })
})

#let blocks(all) = for it in all {
  if it.type == "heading" {
    heading(level: it.level, words(it.spans))
  } else if it.type == "paragraph" {
    par(words(it.spans))
  } else if it.type == "code" {
    block(width: 100%, fill: shade, inset: 9pt, radius: 2pt, raw(it.text, block: true))
  } else if it.type == "quote" {
    block(inset: (left: 11pt, y: 4pt), stroke: (left: 2.5pt + faint), blocks(it.blocks))
  } else if it.type == "items" {
    let items = it.items.map(item => [#blocks(item)])
    if it.start == none { list(..items) } else { enum(start: it.start, ..items) }
  } else if it.type == "table" {
    grid-of(it)
  } else if it.type == "picture" {
    picture(it)
  } else {
    line(length: 100%, stroke: 0.5pt + faint)
  }
}

#blocks(report.document.blocks)
