public class Virtual {
    static void pause() {
        Thread.yield();
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread.startVirtualThread(Virtual::pause).join();
    }
}
