import { isObject, type JsonObject, stringifyJson } from '../../mcp/json.ts';
import { editMemory, type Lister } from '../../policy/index.ts';
import { findSubject } from '../subject.ts';
import { type Ending, World } from '../world.ts';
import { checkCall, checkList, checkMemory, type Mismatch, obstacleText } from './expectations.ts';
import { isPhantom } from './mistakes.ts';
import type { FactsSource, Line, TestSource } from './schema.ts';
import type { Suite } from './suite.ts';

/** Plays a test up to its first mismatch, whose path starts at the script. `endings` are those of its calls. */
export function runScript(suite: Suite, lister: Lister, test: TestSource): { mismatch?: Mismatch; endings: Ending[] } {
  const world = new World(suite.policy, test.user, Date.parse(test.given.now));
  world.memory = editMemory(suite.policy, {}, test.given);
  setFacts(world, test.given);

  const endings: Ending[] = [];
  for (const [index, line] of test.script.entries()) {
    world.user = line.user ?? world.user;
    world.conversation = line.conversation ?? world.conversation;
    world.now += line.wait ?? 0;
    setFacts(world, line);
    const ending = call(suite, world, line);
    if (ending) endings.push(ending);
    const [mismatch] = [
      ...(ending ? checkCall(line, ending) : []),
      ...checkMemory(line, world),
      ...checkLists(suite, lister, world, line),
    ];
    if (mismatch) return { mismatch: { ...mismatch, path: [index, ...mismatch.path] }, endings };
  }
  return { endings };
}

function setFacts(world: World, { facts = {}, factResults = {}, unavailable = [] }: FactsSource): void {
  for (const [name, value] of Object.entries(facts)) world.facts.set(name, { value });
  for (const [name, result] of Object.entries(factResults)) world.facts.set(name, { result });
  for (const name of unavailable) world.facts.set(name, { unavailable: 'the test says so' });
}

function call(suite: Suite, world: World, line: Line): Ending | undefined {
  const verb = (['call', 'prompt', 'read'] as const).find((key) => line[key] !== undefined);
  if (!verb) return undefined;
  if (line.refused && isPhantom(suite, line))
    return { obstacle: { kind: 'refusal', reason: line.refused, message: 'It does not exist.' }, applied: [] };
  const { plan } = findSubject(suite.policy, suite.tools, verb, line[verb] ?? '');
  const result = toolResult(line.returns, line.isError);
  return world.attempt(plan, { args: line.args, confirmed: line.confirm, approver: line.approver, result });
}

/** A text, or else data, as a server would answer with it. */
function toolResult(answer: unknown, isError = false): JsonObject {
  if (answer === undefined) return { content: [], isError };
  const text = typeof answer === 'string' ? answer : stringifyJson(answer);
  return { content: [{ type: 'text', text }], isError, ...(isObject(answer) && { structuredContent: answer }) };
}

function checkLists({ policy, tools }: Suite, lister: Lister, world: World, line: Line): Mismatch[] {
  return (['sees', 'shows', 'hides', 'seesStable'] as const).flatMap((key) => {
    const wanted = line[key]?.map((name) => findSubject(policy, tools, 'call', name).label);
    if (!wanted) return [];
    const listing = key === 'seesStable' ? lister.stable(world.user) : lister.live(world.situation);
    if (listing.kind === 'needs') return [{ path: [key], expected: 'a list of tools', actual: obstacleText(listing) }];
    return checkList(
      key,
      wanted,
      listing.visible.flatMap((index) => tools[index]?.label ?? []),
    );
  });
}
