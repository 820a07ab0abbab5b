policy: support.yaml

tests:
  - name: help is for the verified customer, in the agent's tenant
    user: &agent { id: agent, claims: { tenant: acme } }
    script:
      - { call: refund, args: { amount: 5 }, refused: step, message: Calling verify_customer leads there }
      - { call: verify_customer, args: { customer: c-1 }, returns: { verified: false }, step: identify }
      - { call: verify_customer, args: { customer: c-1 }, returns: { verified: true }, step: help }
      - { call: list_orders, args: { customer: c-2, tenant: other }, forwards: { customer: c-1, tenant: acme } }
      - { call: close_case, step: identify, state: { customer: "" } }

  - name: three tries an hour to verify a customer
    user: *agent
    script:
      - &try { call: verify_customer, args: { customer: c-1 }, returns: { verified: false } }
      - *try
      - *try
      - { conversation: another, call: verify_customer, args: { customer: c-1 }, refused: limit }
      - { <<: *try, wait: 1h }

  - name: an agent refunds 500 a day
    user: *agent
    given: { step: help, state: { customer: c-1 } }
    script:
      - { call: refund, args: { amount: 200 } }
      - { call: refund, args: { amount: 200 }, isError: true }
      - { call: refund, args: { amount: 200 } }
      - { call: refund, args: { amount: 100.01 }, refused: limit }
      - { call: refund, args: { amount: -50 }, refused: limit }
      - { call: refund, args: { amount: 100 } }
      - { wait: 1d, call: refund, args: { amount: 200 } }

  - name: above 200, a manager of the same tenant approves
    user: *agent
    given: { step: help, state: { customer: c-1 } }
    script:
      - { call: refund, args: { amount: 201 }, refused: approval }
      - {
          call: refund,
          args: { amount: 201 },
          approver: { roles: manager, claims: { tenant: other } },
          refused: approval,
        }
      - { call: refund, args: { amount: 201 }, approver: { roles: manager, claims: { tenant: acme } } }

never:
  - { call: [list_orders, refund], before: verify_customer }
