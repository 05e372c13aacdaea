import { Command, InvalidArgumentError } from 'commander';
import { z } from 'zod';
import { PinList, type PinRequest } from '../../core/protocol/imports.ts';
import { call } from '../client/cluster.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { printable } from '../terminal/printable.ts';
import { table } from '../terminal/table.ts';

const PINS = '/starling/pins';
const pathOf = (service: string): string => `${PINS}/${encodeURIComponent(service)}`;

function slotNumber(text: string): number {
  if (!/^\d{1,5}$/.test(text)) throw new InvalidArgumentError('Give the number that "docker service ps" shows.');
  return Number(text);
}

function rowsOf({ Service, Pins: { Homes, OthersWait, Held } }: PinList[number]): string[][] {
  const known = Homes.map(({ Slot, Hostname }) => [Service, String(Slot ?? 'global'), printable(Hostname)]);
  const hasUnknown = OthersWait || (known.length === 0 && !Held);
  return [
    ...known,
    ...(hasUnknown ? [[Service, known.length > 0 ? 'others' : 'all', '(unknown)']] : []),
    ...(Held ? [[Service, 'all', '(held)']] : []),
  ];
}

export function pinCommand(): Command {
  const list = withClusterOptions(new Command('ls'))
    .description('list the hosts that services are pinned to')
    .action(async (_, command: Command) => {
      const pinned = await call(await clusterOf(command), { path: PINS }, PinList);
      const rows = pinned.toSorted((a, b) => a.Service.localeCompare(b.Service)).flatMap(rowsOf);
      console.log(table([['SERVICE', 'SLOT', 'HOST'], ...rows]));
    });
  const add = withClusterOptions(new Command('add'))
    .description("say which host holds a service's data, so that its next task starts there")
    .argument('<service>')
    .argument('<host>', 'a node, or an imported host that has yet to join')
    .option('--slot <number>', 'the slot, if the service has several', slotNumber)
    .action(async (service: string, Host: string, { slot }: { slot?: number }, command: Command) => {
      const body: PinRequest = { Host, Slot: slot };
      await call(await clusterOf(command), { method: 'POST', path: pathOf(service), body }, z.unknown());
      console.log(`Pinned ${service} to ${Host}.`);
    });
  const remove = withClusterOptions(new Command('rm'))
    .description("let a service's tasks start on any node, even one without their data")
    .argument('<service>')
    .action(async (service: string, _, command: Command) => {
      await call(await clusterOf(command), { method: 'DELETE', path: pathOf(service) }, z.unknown());
      console.log(`${service} is no longer pinned to a host.`);
    });
  const lift = withClusterOptions(new Command('lift'))
    .description('let a service with a shared volume start, once Swarm has stopped it')
    .argument('<service>')
    .action(async (service: string, _, command: Command) => {
      await call(await clusterOf(command), { method: 'DELETE', path: `${pathOf(service)}/hold` }, z.unknown());
      console.log(`${service} is no longer held.`);
    });
  return new Command('pin')
    .description('keep imported services on the hosts that hold their data')
    .addCommand(list)
    .addCommand(add)
    .addCommand(remove)
    .addCommand(lift);
}
