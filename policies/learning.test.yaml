policy: learning.yaml

tests:
  - name: a plan comes after a goal and three answers
    script:
      - sees: [list_topics, set_goal]
      - { call: create_plan, refused: step, message: finish the assessment first }
      - { call: set_goal, step: assessment }
      - { call: submit_answer }
      - { call: submit_answer, hides: finish_assessment }
      - { call: finish_assessment, refused: condition, message: 2 of 3 }
      - { call: submit_answer, shows: finish_assessment }
      - { call: finish_assessment, step: plan }
      - sees: [create_plan, get_lesson, change_goal]

  - name: an answer that the app rejects does not count
    given: { step: assessment }
    script:
      - { call: submit_answer, isError: true, state: { answered: 0 } }

  - name: a new goal needs a new assessment
    given: { step: plan, state: { answered: 5 } }
    script:
      - { call: change_goal, step: goal, state: { answered: 0 } }

  - name: each conversation has a goal of its own
    given: { step: plan }
    script:
      - { conversation: another, step: goal }

never:
  - { call: create_plan, before: set_goal }
  - { call: create_plan, before: submit_answer }
