# Book only an offer that a search returned: at its quoted price, within 15 minutes, once.
path: /booking/mcp
upstreams: [travel]

state:
  offers: []

allow:
  tools: [search, book]

rules:
  - tools: book
    require: size(state.offers) > 0
    message: Search for offers first.
  - tools: book
    require: >
      state.offers.exists(o,
        o.id == args.offerId && o.price == args.price && now - o.at < duration("15m"))
    message: Book an offer from a search of the last 15 minutes, at its quoted price.
  - id: book-once
    tools: book
    limit: { successes: 1, by: args.offerId }
    message: This offer is already booked.
  - tools: book
    confirm: "Book {{ args.offerId }} for {{ args.price }}?"

effects:
  - after: search
    set:
      offers: >
        (state.offers + result.json.offers.map(o, {"id": o.id, "price": o.price, "at": now})).last(100)
