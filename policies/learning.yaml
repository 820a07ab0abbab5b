# A learning app: set a goal, take an assessment, then get a plan.
path: /learning/mcp
upstreams: [tutor]

state:
  answered: 0

actions:
  change_goal: { description: Drop the assessment and the plan in order to choose another goal. }

steps:
  goal:
    purpose: Agree on what the learner wants to achieve.
    tools: [list_topics, set_goal]
  assessment:
    purpose: Find the learner's level with at least three questions.
    tools: [next_question, submit_answer, finish_assessment, change_goal]
  plan:
    purpose: Make a study plan for that level, and work through it.
    tools: [create_plan, get_lesson, change_goal]
    notYet: The plan depends on the learner's level. Set a goal and finish the assessment first.

rules:
  - tools: finish_assessment
    require: state.answered >= 3
    message: "The learner has answered {{ state.answered }} of 3 questions. Ask another."

effects:
  - { after: set_goal, step: assessment }
  - { after: submit_answer, set: { answered: state.answered + 1 } }
  - { after: finish_assessment, step: plan }
  - { after: change_goal, step: goal, set: { answered: 0 } }
