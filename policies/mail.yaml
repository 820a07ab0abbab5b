# Text from outside may carry instructions. Once the model has read some, it can draft mail but not send it.
# The mark is in userState, so a new conversation does not shed it. An operator clears it with "toolgate state".
path: /mail/mcp
upstreams: [mail, web]

userState:
  hasReadUntrusted: false

allow:
  tools: [mail/read_mail, mail/save_draft, mail/send_mail, web/fetch_page]

rules:
  # Fetching is a way out too: a URL can carry what was read.
  - tools: [mail/send_mail, web/fetch_page]
    require: "!userState.hasReadUntrusted"
    message: Nothing can go out after reading untrusted text. Save a draft, and the user can send it.

effects:
  # `before`, because even a call that fails may have shown the model some of the text.
  - { before: [mail/read_mail, web/fetch_page], set: { userState.hasReadUntrusted: true } }
