policy: mail.yaml

tests:
  - name: after reading, mail can be drafted but not sent
    script:
      - { call: send_mail }
      - { call: read_mail, userState: { hasReadUntrusted: true } }
      - { call: send_mail, refused: condition, message: Save a draft }
      - sees: [read_mail, save_draft]

  - name: a read that fails counts too
    script:
      - { call: fetch_page, isError: true }
      - { call: send_mail, refused: condition }

  - name: the mark follows the user, and nobody else
    script:
      - { call: read_mail }
      - { conversation: another, call: send_mail, refused: condition }
      - { user: { id: colleague }, call: send_mail }

never:
  - { call: [send_mail, fetch_page], after: read_mail }
  - { call: send_mail, after: fetch_page }
