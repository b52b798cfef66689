public class Launcher {
  public static void main(String[] args) throws Exception {
    System.exit(new ProcessBuilder(args).inheritIO().start().waitFor());
  }
}
