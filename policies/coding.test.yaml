policy: coding.yaml

tests:
  - name: a file is read in full before it is changed
    given: { facts: { isNewFile: false } }
    script:
      - {
          call: edit_file,
          args: { path: /srv/project/a.ts },
          refused: condition,
          message: Read all of /srv/project/a.ts,
        }
      - { call: read_text_file, args: { path: /srv/project/a.ts, head: 5 }, state: { read: [] } }
      - { call: read_text_file, args: { path: /srv/project/a.ts }, state: { read: [/srv/project/a.ts] } }
      - { call: edit_file, args: { path: /srv/project/a.ts } }
      - { call: write_file, args: { path: /srv/project/b.ts }, refused: condition }

  - name: a new file needs no reading, unlike one that cannot be examined
    script:
      - factResults: { isNewFile: { isError: true, content: [{ type: text, text: "EACCES: permission denied" }] } }
      - { call: write_file, args: { path: /srv/project/new.ts }, refused: condition }
      - factResults: { isNewFile: { isError: true, content: [{ type: text, text: "ENOENT: no such file" }] } }
      - { call: write_file, args: { path: /srv/project/new.ts } }

  - name: nothing outside the folder
    script:
      - { call: list_directory, args: { path: /srv/project } }
      - { call: read_text_file, args: { path: /srv/project/../secrets }, refused: condition }
      - { call: read_text_file, args: { path: /srv/project-old/a.ts }, refused: condition }
      - { call: read_text_file, args: { path: a.ts }, refused: condition, message: absolute path }

tools: [move_file]
never:
  - call: move_file
