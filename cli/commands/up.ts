import { Command, Option } from 'commander';
import { csiDirOption, csiPluginOption } from '../options/csi.ts';
import { withServerOptions } from '../options/options.ts';
import { stopSignal } from '../terminal/stop-signal.ts';
import type { UpFlags } from '../up/one-machine.ts';

const ENGINE = `
Without --docker-host it uses the engine that docker does. If that is not running and
this is root on Linux, it runs an engine of its own under the data folder.`;

export function upCommand(): Command {
  return withServerOptions(new Command('up'), 'warn')
    .description('run a server and one agent on this machine')
    .option('--example', 'on the first start, deploy a small web service')
    .addOption(new Option('--docker-host <socket>', 'the engine to use, as unix://PATH').env('STARLING_DOCKER_HOST'))
    .addOption(
      new Option('--config <file>', "the node's configuration and policy, in YAML or JSON").env('STARLING_CONFIG'),
    )
    .option('--install-docker', "if there is no Docker, install Debian's or Ubuntu's package")
    .addOption(new Option('--advertise-addr <ip>', "this node's address").env('STARLING_ADVERTISE_ADDR'))
    .addOption(csiPluginOption())
    .addOption(csiDirOption())
    .addHelpText('after', ENGINE)
    .action(async (flags: UpFlags) => {
      const stopping = stopSignal();
      // Loaded here, so that the other commands start quickly.
      const { runOnOneMachine } = await import('../up/one-machine.ts');
      await runOnOneMachine(flags, stopping);
    });
}
