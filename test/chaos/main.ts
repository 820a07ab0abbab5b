import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { stringify } from 'yaml';
import { type RunOptions, runChaos } from './run.ts';

function wholeNumber(text: string) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Write a whole number.');
  return Number(text);
}

const options = new Command('npm run chaos --')
  .description('drive three replicas with racing clients through faults, and judge what reached the upstream')
  .option('--calls <count>', 'how many calls to make, at least', wholeNumber, 100_000)
  .option('--seed <number>', 'fixes the calls and the faults, though not their timing', wholeNumber, randomInt(1e6))
  .option('--no-lease', 'run a copy of the gateway without the lease, which must fail')
  .parse()
  .opts<RunOptions>();

// Exiting, rather than dying, takes Redis and the replicas along.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(2));

console.log(stringify(options));
const { figures, violations } = await runChaos(options);
console.log(stringify(figures));
for (const [kind, found] of Object.entries(violations)) {
  console.log(`${found.length > 0 ? 'FAIL' : 'ok  '} ${kind}: ${found.length} ${found.slice(0, 5).join(', ')}`);
  if (found.length > 0) process.exitCode = 1;
}
