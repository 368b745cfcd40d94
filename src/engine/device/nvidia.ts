/** What keeps a job from an NVIDIA card, and the remedy. All of it is known before anything is compiled. */

export interface Card {
  name: string;
  /** 86 for compute capability 8.6. */
  capability: number;
}

export interface NvidiaDriver {
  /** The newest CUDA that it runs: 12040 for 12.4. */
  version: number;
  /** Those that this process may use, by their ordinals. */
  cards: Card[];
  /** Why it did not start, in its own words. */
  failure?: string;
}

/** The kernels multiply in bf16 on tensor cores, which came with this generation. */
const LEAST_CAPABILITY = 80;
const LEAST_CUDA = 12;

export const isSupported = (card: Card): boolean => card.capability >= LEAST_CAPABILITY;

const majorOf = ({ version }: NvidiaDriver) => Math.floor(version / 1000);
const cudaOf = (driver: NvidiaDriver) => `${majorOf(driver)}.${(driver.version % 1000) / 10}`;

/** The command that installs a toolkit which the driver runs. */
export function installCuda(driver: NvidiaDriver | undefined): string {
  const limit = driver && majorOf(driver) >= LEAST_CUDA ? ` "cuda-version<=${cudaOf(driver)}"` : "";
  return `conda install -c conda-forge cuda-nvcc cuda-cudart-dev libcublas-dev${limit}`;
}

/** Why no build of the kernels could run on the card with this ordinal. */
export function cardObstacle(
  driver: NvidiaDriver | undefined,
  ordinal: number,
  visible = process.env.CUDA_VISIBLE_DEVICES,
): string | undefined {
  if (!driver) {
    return "The NVIDIA driver's library, libcuda.so.1, was not found. Install the driver, or start the container with --gpus all.";
  }
  const card = driver.cards[ordinal];
  if (driver.failure !== undefined) {
    const limit = visible === undefined ? "" : `, and CUDA_VISIBLE_DEVICES, which is "${visible}"`;
    return `The NVIDIA driver says: ${driver.failure}. Check nvidia-smi${limit}.`;
  }
  if (!card) return `There is no GPU ${ordinal}: CUDA sees ${driver.cards.length}. Start one rank for each GPU.`;
  if (!isSupported(card)) {
    const other = driver.cards.find(isSupported);
    return (
      `The ${card.name} is too old: it has compute capability ${(card.capability / 10).toFixed(1)}, and 8.0 or newer is needed. ` +
      (other
        ? `Choose the ${other.name} with CUDA_VISIBLE_DEVICES.`
        : "Use a card such as an A100, an L4 or an RTX 3090, or a later one.")
    );
  }
  if (majorOf(driver) >= LEAST_CUDA) return undefined;
  return `The NVIDIA driver runs only CUDA ${cudaOf(driver)}, and ${LEAST_CUDA} is needed. Update it to version 525 or newer.`;
}

/** The first cuBLASLt with kernels for a card, as 120800 for 12.8. */
const leastCublas = ({ capability }: Card) => (capability < 100 ? 120000 : capability % 10 === 0 ? 120800 : 120900);

/** The major versions of cuBLASLt whose interface the prebuilt kernels use, and which the driver runs. */
export function cublasMajors(driver: NvidiaDriver | undefined): number[] {
  return [LEAST_CUDA, 13].filter((major) => !driver || major <= majorOf(driver));
}

/** Why a cuBLASLt of this version, such as 120405 for 12.4.5, would not serve every card that the process sees. */
export function cublasObstacle(version: number, driver: NvidiaDriver | undefined): string | undefined {
  const release = (of: number) => `${Math.floor(of / 10_000)}.${Math.floor(of / 100) % 100}`;
  const card = driver?.cards.find((each) => version < leastCublas(each));
  return card && `is version ${release(version)}, and the ${card.name} needs ${release(leastCublas(card))} or newer`;
}

/** Why nothing that this compiler builds would run. A driver runs every toolkit of its major version, and older ones. */
export function toolkitObstacle(
  nvcc: { path: string; release: string },
  driver: NvidiaDriver | undefined,
): string | undefined {
  const major = Number.parseInt(nvcc.release, 10);
  const toolkit = `${nvcc.path} is CUDA ${nvcc.release}`;
  const remedy = `Let CUDACXX or CUDA_HOME name a toolkit that fits, or unset them and install one with: ${installCuda(driver)}`;
  if (major < LEAST_CUDA) return `${toolkit}, and ${LEAST_CUDA} or newer is needed. ${remedy}`;
  if (!driver?.cards.length || !(major > majorOf(driver))) return undefined;
  return `${toolkit}, but the NVIDIA driver runs only CUDA ${cudaOf(driver)}. ${remedy}`;
}
