# A support desk: verify the customer first, stay in the agent's tenant, refund within a budget.
path: /support/mcp
upstreams: [desk]

state:
  customer: ""

inject:
  - { tools: desk/*, args: { tenant: user.claims.tenant } }
  - { tools: [list_orders, refund], args: { customer: state.customer } }

steps:
  identify:
    purpose: Verify who the customer is.
    tools: verify_customer
  help:
    purpose: Solve the verified customer's problem.
    tools: [list_orders, refund, close_case]

rules:
  - {
      id: verify-attempts,
      tools: verify_customer,
      limit: { calls: 3, per: 1h, by: [user.claims.tenant, args.customer] },
    }
  - id: daily-budget
    tools: refund
    limit: { sum: args.amount, max: 500, per: 1d }
    message: An agent can refund 500 a day.
  - tools: refund
    when: args.amount > 200
    approve: { roles: manager, require: approver.claims.tenant == user.claims.tenant }
    message: "A refund of {{ args.amount }} needs a manager's approval."

effects:
  - { after: verify_customer, when: result.json.verified, step: help, set: { customer: args.customer } }
  - { after: close_case, step: identify, set: { customer: '""' } }
