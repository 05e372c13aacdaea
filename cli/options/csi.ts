import { resolve } from 'node:path';
import { Option } from 'commander';

/** What `starling-agent` and `starling up` share. */
export interface CsiFlags {
  csiPlugin?: string[];
  csiDir?: string;
}

export function csiPluginOption(): Option {
  return new Option('--csi-plugin <name=unix://socket>', 'a CSI plugin for cluster volumes; may be repeated')
    .env('STARLING_CSI_PLUGIN')
    .argParser((plugin, earlier: string[] = []) => [...earlier, plugin]);
}

export function csiDirOption(): Option {
  return new Option('--csi-dir <dir>', 'where those plugins mount volumes (default: /run/starling-csi)').env(
    'STARLING_CSI_DIR',
  );
}

export function csiOptionsOf({ csiPlugin, csiDir }: CsiFlags): { csiPlugins?: string[]; csiDir?: string } {
  return { csiPlugins: csiPlugin, csiDir: csiDir ? resolve(csiDir) : undefined };
}
