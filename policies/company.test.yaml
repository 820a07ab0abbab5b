policy: company.yaml

tools:
  - { name: wiki/search, annotations: { readOnlyHint: true } }
  - { name: wiki/edit_page, annotations: { readOnlyHint: false } }
  - it/reset_password
  - it/delete_account

tests:
  - name: each role sees its own tools
    script:
      - sees: []
      - user: { roles: employee }
        sees: [search, get_payslip, request_leave, open_ticket]
      - { call: edit_page, refused: role }
      - user: { roles: manager }
        sees: [search, edit_page, get_payslip, request_leave, open_ticket, list_team, approve_leave]
      - user: { roles: admin }
        sees: [search, edit_page, get_payslip, request_leave, open_ticket, reset_password, delete_account]

  - name: a payslip is always the caller's own
    user: { id: e-17, roles: employee }
    script:
      - { call: get_payslip, args: { employee: e-1 }, forwards: { employee: e-17 } }

  - name: managers approve the leave of others only
    user: { id: m-3, roles: manager }
    script:
      - { call: approve_leave, args: { employee: e-17 } }
      - { call: approve_leave, args: { employee: m-3 }, refused: condition }

  - name: deleting needs a scope and a second admin
    user: { id: a-1, roles: admin }
    script:
      - { call: delete_account, refused: scope }
      - user: { id: a-1, roles: admin, scopes: "it:delete" }
      - { call: delete_account, approver: { id: a-1, roles: admin }, refused: approval }
      - { call: delete_account, approver: { id: m-3, roles: manager }, refused: approval }
      - { call: delete_account, approver: { id: a-2, roles: admin } }

never:
  - { call: [edit_page, approve_leave, reset_password, it/delete_*], roles: employee }
  - { call: approve_leave, roles: admin }
  - { call: "*", roles: [] }
