policy: booking.yaml

tests:
  - name: only an offer that a search returned, at its price
    script:
      - { call: book, args: { offerId: LIS-1, price: 99.9 }, refused: condition, sees: [search] }
      - &search { call: search, returns: { offers: [{ id: LIS-1, price: 99.9 }] } }
      - { call: book, args: { offerId: LIS-2, price: 99.9 }, refused: condition }
      - { call: book, args: { offerId: LIS-1, price: 9.99 }, refused: condition }
      - &book { call: book, args: { offerId: LIS-1, price: 99.9 }, confirm: true }

  - name: the user is asked first
    script:
      - *search
      - { <<: *book, confirm: false, refused: confirmation, message: Book LIS-1 for 99.9? }

  - name: an offer lasts 15 minutes
    script:
      - *search
      - wait: 15m
      - { call: book, args: { offerId: LIS-1, price: 99.9 }, refused: condition }
      - *search
      - { <<: *book, wait: 14m }

  - name: an offer is booked once, by anyone, and a failed try does not count
    script:
      - *search
      - { <<: *book, isError: true }
      - *book
      - { <<: *book, refused: limit }
      - { <<: *search, user: { id: another } }
      - { <<: *book, refused: limit, message: already booked }

never:
  - { call: book, before: search }
