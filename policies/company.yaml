# One assistant over three servers, for employees, managers and admins.
path: /company/mcp
upstreams: [wiki, hr, it]

allow:
  - roles: [employee, manager, admin]
    tools: [wiki/*, hr/get_payslip, hr/request_leave, it/open_ticket]
  - roles: manager
    tools: [hr/list_team, hr/approve_leave]
  - roles: admin
    tools: it/*

# Whatever the model asks for, these act on the caller's own record.
inject:
  - { tools: [hr/get_payslip, hr/request_leave], args: { employee: user.id } }

rules:
  - tools: wiki/*
    when: "!tool.annotations.readOnlyHint"
    roles: [manager, admin]
  - tools: hr/approve_leave
    require: args.employee != user.id
    message: Managers cannot approve their own leave.
  - { tools: it/delete_*, scopes: "it:delete" }
  - { tools: it/delete_*, approve: { roles: admin } }
