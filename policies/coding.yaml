# A coding agent on @modelcontextprotocol/server-filesystem: one folder, and read a file before changing it.
# `within` cannot see symbolic links, so start the server on that folder too.
path: /coding/mcp
upstreams: [files]

state:
  read: []

facts:
  isNewFile:
    tool: get_file_info
    args: { path: args.path }
    errors: true
    value: result.isError && result.text.contains("ENOENT")

allow:
  tools: [list_directory, search_files, read_text_file, create_directory, write_file, edit_file]

rules:
  - tools: "*"
    require: args.path.startsWith("/") && within(args.path, "/srv/project")
    message: Use an absolute path inside /srv/project.
  - tools: [write_file, edit_file]
    require: args.path in state.read || facts.isNewFile
    message: "Read all of {{ args.path }} before you change it."

effects:
  - after: [read_text_file, write_file]
    when: "!has(args.head) && !has(args.tail)"
    set: { read: "(state.read + [args.path]).last(500)" }
