import { miscasedNames, type Policy } from '../../policy/index.ts';
import type { Problem } from '../../yaml/problem.ts';
import { entriesOf, type OfferedTool, toolsOf } from '../analysis/catalog.ts';
import { argumentMistakes } from './arguments.ts';
import { missingNames, ungrantedNames } from './names.ts';
import { outOfReach } from './reach.ts';
import { unusedDeclarations } from './unused.ts';

/** What is likely a mistake in a policy that loads. Given the tools on offer, also what names none of theirs. */
export function lint(policy: Policy, offered?: OfferedTool[]): Problem[] {
  const entries = entriesOf(policy, toolsOf(policy, offered));
  const miscased = miscasedNames(policy);
  const isNews = ({ line, column }: Problem): boolean =>
    !miscased.some((said) => said.line === line && said.column === column);
  const problems = [
    ...(offered ? missingNames(policy, entries) : []),
    ...miscased,
    ...ungrantedNames(policy, entries).filter(isNews),
    ...argumentMistakes(policy, entries),
    ...outOfReach(policy, entries),
    ...unusedDeclarations(policy),
  ];
  return problems.sort((a, b) => a.line - b.line || a.column - b.column);
}
