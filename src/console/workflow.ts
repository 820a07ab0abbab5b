import type { OfferedTool } from '../authoring/analysis/catalog.ts';
import { rolesIn } from '../authoring/analysis/parts.ts';
import { buildGraph } from '../authoring/graph.ts';
import { buildTable, type TableRow } from '../authoring/table.ts';
import type { View } from '../gate/view/view.ts';
import type { RoleTable, StepRow, ToolRow, Workflow } from './reports.ts';
import type { Survey } from './survey.ts';

const offeredIn = ({ tools }: View): OfferedTool[] =>
  tools.entries.flatMap(({ upstream, own }) => (upstream ? [{ upstream: upstream.name, definition: own }] : []));

export function workflowOf(survey: Survey): Workflow {
  if (survey.workflow) return survey.workflow;
  const { endpoint, view } = survey;
  // The policy's own names keep the graph whole while an upstream is away.
  const { steps, moves } = buildGraph(endpoint.policy, view.missing.length > 0 ? undefined : offeredIn(view));
  survey.workflow = { steps: steps.map((step) => ({ ...step, tools: step.tools.length })), moves };
  return survey.workflow;
}

/** A role that the policy does not name is as good as none, and a step that it does not have means the first. */
export function roleTable(survey: Survey, wantedRole?: string, wantedStep?: string): RoleTable {
  const { endpoint, view, tables } = survey;
  const role = rolesIn(endpoint.policy).find((named) => named === wantedRole);
  const table = tables.get(role) ?? buildTable(endpoint.policy, offeredIn(view), [role === undefined ? [] : [role]]);
  tables.set(role, table);

  const chosen = table.rows.find(({ step }) => step === wantedStep) ?? table.rows[0];
  return {
    rows: table.rows.map((row) => summarise(row, toolRows(view, row))),
    step: chosen?.step,
    tools: chosen ? toolRows(view, chosen) : [],
  };
}

/** The table has the upstreams' tools in the view's order, and then the actions, of which a collision may withhold some. */
function toolRows({ tools: { entries, byName } }: View, { tools }: TableRow): ToolRow[] {
  return tools.flatMap(({ name, status, reasons }, index) => {
    const entry = entries[index]?.upstream ? entries[index] : byName.get(name);
    return entry ? [{ name: entry.name, upstream: entry.upstream?.name, status, reasons }] : [];
  });
}

function summarise({ step, purpose, tokens }: TableRow, tools: ToolRow[]): StepRow {
  const hidden = tools.filter(({ status }) => status === 'hidden').length;
  return { step, purpose, visible: tools.length - hidden, hidden, tokens };
}
